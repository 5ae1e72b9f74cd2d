"""The command line. Only the command that runs is imported, since every start counts."""

import json
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click

from render import codes, config
from render.config import settings
from render.hosts import options
from render.manifests.shapes import json_schema
from render.outputs import terminal


def _run(command: str, given: dict[str, Any]) -> None:
    resolve_name(f"render.commands.{command}:run")(**given)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tls-render")
def cli() -> None:
    """Render Feast and Ray specs into Kubernetes YAML with TLS fully wired.

    A PATH is a file, a folder, a kustomization, a chart, or - for stdin. Default: this folder.

    \b
      tls-render init app/       create a seed and a config
      tls-render preview app/    see who gets which certificate
      tls-render build app/ | kubectl apply -f -
    """


@cli.command()
@click.argument("folder", metavar="[DIR]", default=".", type=options.PATH)
@options.namespace
@options.issuer
@click.option("--trust-domain", metavar="NAME", help="Give dev and prod one each.")
@click.option("--hardened", is_flag=True, help="Insist on tokens, HTTPS and policies; add strict.")
@click.option("--kustomize", is_flag=True, help="List tls-render in the folder's kustomization.")
@options.seed_file
def init(**given: Any) -> None:
    """Create a seed and a commented config.

    The seed stays outside the repository, and an existing one is reused.

    \b
      tls-render init apps/ml --namespace ml
      tls-render init overlays/prod --kustomize --issuer cert-manager
    """
    _run("init", given)


@cli.command()
@options.paths
@options.out("Write a file for each object.")
@click.option("--check", is_flag=True, help="With --out: write nothing, and exit 1 if it is stale.")
@click.option(
    "--only-secrets", is_flag=True, help="Print only the Secrets that tls-render derives."
)
@options.strict
@options.common
def build(**given: Any) -> None:
    """Write the rendered manifests.

    \b
      tls-render build overlays/dev | kubectl apply -f -
      helm template chart/ | tls-render build - --namespace ml
      tls-render build overlays/prod --out rendered/prod
    """
    _run("build", given)


@cli.command()
@options.paths
@options.formats("text", "json", "yaml", "mermaid", "table")
@options.recursive
@options.common
def preview(**given: Any) -> None:
    """Show certificates, trust, and what stays plaintext.

    Needs no seed, and shows no key.

    \b
      tls-render preview overlays/dev
      tls-render preview overlays/dev -o mermaid   a graph for a pull request
      tls-render preview --recursive -o table      every certificate, soonest first
    """
    _run("preview", given)


@cli.command()
@click.argument("old")
@click.argument("new", required=False)
@click.option("--path", type=options.PATH, help="What to render in a bare revision.")
@click.option("--old-now", metavar="DATE", help="The date of OLD. Default: that of NEW.")
@options.formats("text", "json", "markdown")
@options.recursive
@options.common
def diff(**given: Any) -> None:
    """Say what changes, and which pods restart.

    OLD and NEW are each a PATH, a Git revision, or REVISION:PATH. Exits with 0 if nothing
    changes, 1 if something does, and 2 on trouble.

    \b
      tls-render diff main HEAD --path overlays/dev
      tls-render diff HEAD overlays/dev
      tls-render diff --recursive main HEAD -o markdown
      tls-render diff overlays/dev --old-now 2027-01-01 --now 2027-07-01
    """
    _run("diff", given)


@cli.command()
@options.paths
@options.formats("text", "json", "sarif")
@click.option(
    "--expires-within",
    metavar="DAYS",
    default=str(config.EXPIRES_WITHIN),
    show_default=True,
    help="A certificate that ends this soon is a fault.",
)
@click.option("--render", is_flag=True, help="Render first, and audit the result.")
@options.recursive
@options.strict
@options.common
def check(**given: Any) -> None:
    """Audit the TLS wiring of any manifests.

    It needs no seed, and exits with 1 on a fault.

    \b
      tls-render check --render overlays/prod
      tls-render check --recursive apps -o sarif
      tls-render check rendered/prod --expires-within 60
      kubectl get deploy,svc,secret,cm -o yaml | tls-render check -
    """
    _run("check", given)


@cli.command()
@options.paths
@options.formats("text", "json")
@click.option(
    "--wait",
    metavar="SECONDS",
    type=click.IntRange(0, 3600),
    default=120,
    help="How long pods get to be ready, and a trial to pass. Default: 120.",
)
@click.option(
    "--expires-within",
    metavar="DAYS",
    type=click.IntRange(0, 99999),
    default=config.EXPIRES_WITHIN,
    help=f"A certificate that ends this soon fails. Default: {config.EXPIRES_WITHIN}.",
)
@click.option("--image", help="For the Jobs. Default: one that the input runs.")
@click.option(
    "--stranger-namespace",
    metavar="NAME",
    help="Where a stranger calls from, if a policy admits its own namespace. Default: default.",
)
@options.common
def verify(**given: Any) -> None:
    """Try the predicted calls in the cluster.

    It runs short-lived Jobs in the current kubectl context, needs no seed, and exits with 1 if
    a trial fails.

    \b
      tls-render verify overlays/prod
      tls-render verify rendered/prod -o json
    """
    _run("verify", given)


@cli.command()
@click.argument("path", metavar="[DIR]", required=False, type=options.PATH)
@click.option("--renew", is_flag=True, help="Move issuedAt to today.")
@click.option("--rekey", metavar="NAME", help="Give one resource new keys.")
@click.option("--rollover", is_flag=True, help="Take the next of three steps to a new root.")
@click.option("--new-seed", is_flag=True, help="Take the next of three steps to a new seed.")
@options.recursive
@click.option("--trust-domain", metavar="NAME", help="With --recursive: only the apps of this one.")
@options.common
def rotate(**given: Any) -> None:
    """Renew, re-key, or replace the root or the seed.

    It edits the config: commit and sync after each run. NAME is [Kind/][namespace/]name.

    \b
      tls-render rotate overlays/prod --rollover
      tls-render rotate --recursive --trust-domain prod --rollover
      tls-render rotate overlays/prod --rekey RayCluster/ml/training
    """
    _run("rotate", given)


@cli.command()
@click.argument("name")
@options.paths
@options.out("The folder to write.", required=True)
@options.common
def client(**given: Any) -> None:
    """Export what a laptop needs to reach Feast or Ray.

    NAME is [Kind/][namespace/]name.

    \b
      tls-render client training overlays/dev --out ~/ray-training
      . ~/ray-training/env.sh
    """
    _run("client", given)


@cli.command()
@click.argument(
    "name",
    metavar="[CODE]",
    required=False,
    shell_complete=lambda _, __, start: [each for each in codes.BY_NAME if each.startswith(start)],
)
def explain(**given: Any) -> None:
    """Say what a message's code means, and how to fix it.

    The code is in brackets at the end of the message. With no CODE, it lists them all.

    \b
      tls-render explain blocked-by-policy
    """
    _run("explain", given)


@cli.group()
def argocd() -> None:
    """The Argo CD plugin's commands."""


@argocd.command()
def generate() -> None:
    """Render this folder, as plugin.yaml asks."""
    from render.hosts import argocd as plugin

    plugin.generate()


@argocd.command()
@click.option(
    "--for",
    "installer",
    type=click.Choice(["kustomize", "helm", "operator"]),
    default="kustomize",
    help="What installs Argo CD.",
)
@click.option("--image", default="tls-render", help="Your build of the Dockerfile.")
def setup(**given: Any) -> None:
    """Print what adds the sidecar to Argo CD.

    \b
      tls-render argocd setup --for helm --image registry.example.com/tls-render:0.2.0
    """
    _run("argocd_setup", given)


@cli.command()
@click.argument("config_file", metavar="[CONFIG]", required=False, type=options.PATH)
def fn(config_file: Path | None) -> None:
    """The kustomize entry.

    It takes a ResourceList on stdin, or a legacy plugin's CONFIG.
    """
    from render.hosts import kustomize

    if config_file:
        kustomize.run_legacy(config_file)
    else:
        kustomize.run_function()


@cli.command()
@click.option("--helm", is_flag=True, help="Install Helm's post-renderer instead.")
def install_plugin(**given: Any) -> None:
    """Install the plugin for `kubectl kustomize` or Helm."""
    _run("install_plugin", given)


@cli.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a shell completion script.

    \b
      eval "$(tls-render completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(cli, {}, "tls-render", "_TLS_RENDER_COMPLETE", f"{shell}_source")


@cli.command()
def schema() -> None:
    """Print the JSON Schema of tls-render.yaml, for editors."""
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": config.KIND}
    terminal.show(json.dumps(head | json_schema(settings.CONFIG), indent=2))
