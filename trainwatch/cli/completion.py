"""Defines `trainwatch completion`."""

import click

from trainwatch.cli.options import emit, examples


@click.command(
    short_help="Print a tab completion script for your shell.",
    epilog=examples(
        "completion bash >> ~/.bashrc",
        "completion zsh >> ~/.zshrc",
        "completion fish > ~/.config/fish/completions/trainwatch.fish",
    ),
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a tab completion script for your shell."""
    from click.shell_completion import get_completion_class

    completer_class = get_completion_class(shell)
    assert completer_class is not None
    completer = completer_class(context.find_root().command, {}, "trainwatch", "_TRAINWATCH_COMPLETE")
    emit(completer.source() + "\n")
