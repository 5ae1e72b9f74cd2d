# The Argo CD sidecar. Its server, argocd-cmp-server, arrives in a volume when the pod starts.
ARG PYTHON_IMAGE=docker.io/library/python:3.13-slim
ARG HELM_IMAGE=docker.io/alpine/helm:4.2.0
# kustomize's own image is amd64 only. This kubectl has kustomize 5.8.1 built in.
ARG KUSTOMIZE_IMAGE=registry.k8s.io/kubectl:v1.36.2

FROM ${HELM_IMAGE} AS helm
FROM ${KUSTOMIZE_IMAGE} AS kustomize

FROM ${PYTHON_IMAGE} AS programs
COPY --from=helm /usr/bin/helm /programs/
# Either image will do: kustomize's own, or kubectl's.
COPY --from=kustomize / /image/
RUN cp /image/app/kustomize /programs/ 2>/dev/null || cp /image/bin/kubectl /programs/

FROM ${PYTHON_IMAGE} AS build
WORKDIR /src
COPY pyproject.toml README.md requirements.txt ./
COPY scripts/install scripts/
COPY render render
COPY templates templates
RUN PYTHON=python sh scripts/install /opt/tls-render

FROM ${PYTHON_IMAGE}
COPY --from=programs /programs/ /usr/local/bin/
COPY --from=build /opt/tls-render /opt/tls-render
COPY plugin.yaml /home/argocd/cmp-server/config/plugin.yaml
ENV PATH=/opt/tls-render/bin:$PATH HOME=/home/argocd
# The sidecar can't write, so what isn't compiled here is compiled again for every app. The base
# image ships the standard library without bytecode.
RUN python -c "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=2)"
RUN python -m compileall -q /opt/tls-render/lib
RUN python -c "from render.templating import compile_templates; compile_templates()"
USER 999
RUN (kubectl version --client || kustomize version) && helm version && tls-render --version
ENTRYPOINT ["tls-render"]
