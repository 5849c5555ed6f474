"""The HTTP side: an AdmissionReview in, a verdict or a JSON Patch out."""
