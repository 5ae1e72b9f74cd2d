"""The command line. Each command imports what it needs, since Argo CD pays for every start."""

from pathlib import Path

import click

from render import config, marks, secrets
from render.hosts import keys, options, terminal
from render.hosts.host import Host, today
from render.hosts.inputs import render_paths
from render.manifests import writer
from render.problems import Place, failure
from render.settings import Overrides

Paths = tuple[Path, ...]


def _seedless(host: Host) -> Host:
    return host._replace(keys=keys.AnyKeys(host.keys))


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tls-render")
def cli() -> None:
    """Render Feast and Ray specs into Kubernetes YAML with TLS fully wired.

    A PATH is a file, a folder, a kustomization, or - for stdin. Default: this folder.

    \b
      tls-render init app/       create a seed and a config
      tls-render preview app/    see who gets which certificate
      tls-render build app/ | kubectl apply -f -
    """


@cli.command()
@click.argument("folder", metavar="[DIR]", default=".", type=options.PATH)
@options.namespace
@options.seed_file
def init(folder: Path, namespace: str | None, seed_file: Path | None) -> None:
    """Create a seed and a commented config.

    The seed stays outside the repository, and an existing one is reused. Nothing is overwritten.

    \b
      tls-render init apps/ml --namespace ml
    """
    from render.hosts.init import initialize

    terminal.show("\n".join(initialize(folder, namespace, keys.from_environment(seed_file))))


@cli.command()
@options.paths
@options.out("Write a file for each object.")
@click.option("--check", is_flag=True, help="With --out: write nothing, and exit 1 if it is stale.")
@click.option(
    "--only-secrets", is_flag=True, help="Print only the Secrets that tls-render derives."
)
@options.common
def build(
    paths: Paths,
    out: Path | None,
    check: bool,
    only_secrets: bool,
    config_file: Path | None,
    host: Host,
) -> None:
    """Write the rendered manifests.

    \b
      tls-render build overlays/dev | kubectl apply -f -
      helm template chart/ | tls-render build - --namespace ml
      tls-render build overlays/prod --out rendered/prod
    """
    if check and not out:
        raise click.UsageError("--check needs --out.")
    if only_secrets and out:
        raise click.UsageError("--only-secrets prints, and does not go with --out.")
    # Its kustomization would be the input of the next build, which would then never change.
    sources = paths or [config_file.parent if config_file else Path()]
    if out and out.resolve() in [path.resolve() for path in sources]:
        raise failure(Place(str(out)), "is also the input", "Choose another folder for --out.")
    rendered = render_paths(paths, config_file, host)
    if not out:
        resources = secrets.only_ours(rendered) if only_secrets else secrets.for_stream(rendered)
        terminal.report(rendered.problems)
        terminal.write(writer.dump_all(resource.body for resource in resources))
        return
    from render.hosts import out_folder

    todo = out_folder.plan(rendered, out)
    terminal.report(rendered.problems)
    if not check:
        out_folder.carry_out(todo)
        terminal.tell(f"{out}: {len(todo.changed)} files written, {len(todo.stale)} removed")
    elif differences := todo.differences():
        remedy = "\n  ".join(
            [*differences[: terminal.MAX_SHOWN], "Run this again without --check."]
        )
        raise failure(Place(str(out)), "is stale", remedy)


@cli.command()
@options.paths
@options.formats("text", "json", "yaml", "mermaid")
@options.common
def preview(paths: Paths, output: str, config_file: Path | None, host: Host) -> None:
    """Show certificates, trust, and what stays plaintext.

    Needs no seed, and shows no key.

    \b
      tls-render preview overlays/dev
      tls-render preview overlays/dev -o mermaid   a graph for a pull request
    """
    from render.inspect.preview import FORMATS

    rendered = render_paths(paths, config_file, _seedless(host))
    terminal.report(rendered.problems)
    terminal.show(FORMATS[output](rendered, host.today))


@cli.command()
@click.argument("old")
@click.argument("new", required=False)
@click.option("--path", type=options.PATH, help="What to render in a bare revision.")
@click.option("--old-now", metavar="DATE", help="The date of OLD. Default: that of NEW.")
@options.common
def diff(
    old: str,
    new: str | None,
    path: Path | None,
    old_now: str | None,
    config_file: Path | None,
    host: Host,
) -> None:
    """Say what changes, and which pods restart.

    OLD and NEW are each a PATH, a Git revision, or REVISION:PATH. Exits with 0 if nothing
    changes, 1 if something does, and 2 on trouble.

    \b
      tls-render diff main HEAD --path overlays/dev
      tls-render diff HEAD overlays/dev
      tls-render diff overlays/dev --old-now 2027-01-01 --now 2027-07-01
    """
    from render.hosts.revisions import default_path, render_at
    from render.inspect.diff import describe

    if not new and not old_now:
        raise click.UsageError("Give NEW, or --old-now to compare one input at two dates.")
    host, path = _seedless(host), path or default_path(old, new or old, config_file)
    then = host._replace(today=today(old_now)) if old_now else host
    before = render_at(old, path, config_file, then)
    after = render_at(new or old, path, config_file, host)
    if not (either := after or before):
        raise failure(Place(), "neither revision holds that path")
    terminal.report(either.problems)
    nothing = either._replace(resources=[])
    if lines := describe(before or nothing, after or nothing):
        terminal.show("\n".join(lines))
        raise click.exceptions.Exit(1)


@cli.command()
@options.paths
@options.formats("text", "json")
@click.option(
    "--expires-within",
    metavar="DAYS",
    default=str(config.EXPIRES_WITHIN),
    show_default=True,
    help="A certificate that ends this soon is a fault.",
)
@options.namespace
@options.now
def check(
    paths: Paths, output: str, expires_within: str, namespace: str | None, now: str | None
) -> None:
    """Audit the TLS wiring of any manifests.

    It reads them as they stand, needs no seed, and exits with 1 on a fault.

    \b
      tls-render check rendered/prod --expires-within 60
      kubectl get deploy,svc,secret,cm -o yaml | tls-render check -
    """
    from render.hosts.inputs import Inputs
    from render.inspect import check as audit

    if not (days := expires_within.removesuffix("d")).isdecimal() or len(days) > 5:
        raise click.BadParameter("give a number of days.", param_hint="--expires-within")
    host = Host(Overrides(), keys.Keys(None), today(now))
    inputs = Inputs(host, renders=False)
    inputs.add_all(paths or [Path()])
    if inputs.config() and not any(map(marks.is_rendered, inputs.resources)):
        remedy = "Run: tls-render build PATH | tls-render check -"
        inputs.problems.warn(Place(), "this input has a config, but is not rendered yet", remedy)
    if not inputs.resources and not inputs.problems.failed:
        inputs.problems.error(Place(), "the input holds no Kubernetes objects")
    inputs.problems.stop_on_error()
    found = [*inputs.problems, *audit.check(inputs.resources, host.today, int(days), namespace)]
    terminal.show(audit.FORMATS[output](found, len(inputs.resources)))
    if any(problem.severity == "error" for problem in found):
        raise click.exceptions.Exit(1)


@cli.command()
@click.argument("path", metavar="[DIR]", required=False, type=options.PATH)
@click.option("--renew", is_flag=True, help="Move issuedAt to today.")
@click.option("--rekey", metavar="NAME", help="Give one resource new keys.")
@click.option("--rollover", is_flag=True, help="Take the next of three steps to a new root.")
@click.option("--new-seed", is_flag=True, help="Take the next of three steps to a new seed.")
@options.common
def rotate(
    path: Path | None,
    renew: bool,
    rekey: str | None,
    rollover: bool,
    new_seed: bool,
    config_file: Path | None,
    host: Host,
) -> None:
    """Renew, re-key, or replace the root or the seed.

    It edits the config: commit and sync after each run. NAME is [Kind/][namespace/]name.

    \b
      tls-render rotate overlays/prod --rollover
      tls-render rotate overlays/prod --rekey RayCluster/ml/training
    """
    from render.hosts.rotate import Rotation

    if renew + bool(rekey) + rollover + new_seed != 1:
        raise click.UsageError("Choose one of --renew, --rekey, --rollover and --new-seed.")
    rotation = Rotation(path, config_file, host)
    if rekey:
        terminal.show(rotation.rekey(rekey, _seedless(host)))
    elif renew:
        terminal.show(rotation.renew())
    else:
        terminal.show(rotation.replace_root() if rollover else rotation.replace_seed())


@cli.command()
@click.argument("name")
@options.paths
@options.out("The folder to write.", required=True)
@options.common
def client(name: str, paths: Paths, out: Path, config_file: Path | None, host: Host) -> None:
    """Export what a laptop needs to reach Feast or Ray.

    NAME is [Kind/][namespace/]name.

    \b
      tls-render client training overlays/dev --out ~/ray-training
      . ~/ray-training/env.sh
    """
    from render.hosts.client import export

    terminal.show(export(name, paths, config_file, out, host))


@cli.group()
def argocd() -> None:
    """The Argo CD plugin's commands."""


@argocd.command()
def generate() -> None:
    """Render this folder, as plugin.yaml asks."""
    from render.hosts import argocd as plugin

    plugin.generate()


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
def install_plugin() -> None:
    """Install the plugin for `kubectl kustomize`."""
    from render.hosts import kustomize

    terminal.show("\n".join(f"Installed {file}" for file in kustomize.install_plugin()))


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
    import json

    from render.shapes import json_schema

    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": config.KIND}
    terminal.show(json.dumps(head | json_schema(config.CONFIG), indent=2))
