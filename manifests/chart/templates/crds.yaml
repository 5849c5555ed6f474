{{- /* Not in crds/, where Helm would never upgrade them. Their resource policy keeps them. */}}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
---
{{ $.Files.Get $path }}
{{- end }}
