# Any image with Python 3.15 or later, venv and glibc.
ARG BASE=python:3.15-slim

FROM ${BASE} AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY certs certs
COPY manifests manifests
COPY webhook webhook
# pip runs from an environment of its own, so that the image carries no installer.
RUN python3 -m venv /tmp/pip && python3 -m venv --without-pip /opt/readiness \
 && /tmp/pip/bin/pip --python /opt/readiness/bin/python install --no-cache-dir --no-compile --constraint constraints.txt .
# The image is read-only, so it is compiled now. We use none of the Kubernetes client's typed API.
RUN python3 -m compileall -q -x '/kubernetes/(aio/)?client/(api|models)/' /opt/readiness/lib

FROM ${BASE}
COPY --from=build /opt/readiness /opt/readiness
ENV PATH=/opt/readiness/bin:/usr/local/bin:/usr/bin:/bin
# The Kubernetes client looks for a home folder as it is imported, and fails if it finds none.
# Some runtimes set no HOME for a user who is not in /etc/passwd.
ENV HOME=/nonexistent
# A number, so that a kubelet can tell that it is not root. Any other user works too.
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["readiness"]
CMD ["serve"]
