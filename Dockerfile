# The Argo CD sidecar. Its server, argocd-cmp-server, arrives in a volume when the pod starts.
ARG PYTHON_IMAGE=docker.io/library/python:3.13-slim
ARG KUSTOMIZE_IMAGE=registry.k8s.io/kustomize/kustomize:v5.8.1

FROM ${KUSTOMIZE_IMAGE} AS kustomize

FROM ${PYTHON_IMAGE} AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY render render
COPY templates templates
RUN python -m venv /opt/tls-render && /opt/tls-render/bin/pip install --no-cache-dir .

FROM ${PYTHON_IMAGE}
COPY --from=kustomize /app/kustomize /usr/local/bin/kustomize
COPY --from=build /opt/tls-render /opt/tls-render
COPY plugin.yaml /home/argocd/cmp-server/config/plugin.yaml
ENV PATH=/opt/tls-render/bin:$PATH HOME=/home/argocd
# The sidecar can't write, so what isn't compiled here is compiled again for every app. The base
# image ships the standard library without bytecode.
RUN python -c "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=2)"
RUN python -m compileall -q /opt/tls-render/lib
RUN python -c "from render.templating import compile_templates; compile_templates()"
USER 999
RUN kustomize version && tls-render --version
ENTRYPOINT ["tls-render"]
