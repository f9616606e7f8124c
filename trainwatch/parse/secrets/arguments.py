"""Finds secrets on a command line: in a list of arguments, in a shell's script, or as an error quotes either."""

import re
from collections.abc import Iterator, Sequence

from trainwatch.parse.secrets.names import Secrecy, secrecy_of_setting
from trainwatch.parse.secrets.spans import Span
from trainwatch.parse.secrets.values import is_secret

# These short flags mean a password only to these programs. To most others, -p is a port or "parents".
_PASSWORD_FLAGS = {"sshpass": "-p", "docker login": "-p", "redis-cli": "-a", "mongo": "-p", "mongosh": "-p"}
_JOINS_ITS_PASSWORD = ("mysql", "mysqldump", "mariadb")
_LOGIN_FLAGS = ("-u", "-U", "-a", "--user", "--proxy-user", "--auth")

# Text in lower case that holds none of these has no password flag or login flag.
HINT = re.compile(r"-[ua]\b|--(?:proxy-)?user\b|curl|mysql|mariadb|mongo")

_SETTING = re.compile(r"--?[\w.-]+|\w+(?:\.\w+)+|[A-Za-z]+(?:_[A-Za-z]+)+")
_LOGIN = re.compile(r"(?:-u|--(?:proxy-)?user=)?[\w.@\\-]*:(?!//|\d{1,5}$)(.+)")
_WORD = re.compile(r"""[^\s,;\[\]'"]+""")
_RUNS_A_SCRIPT = re.compile(r"-[a-z]*c|--wrap")
_SHELL_OPERATORS = ("|", "||", "&&", "&")


def among_words(words: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yields the index of each word that holds a secret, and where the secret begins. It lasts to the word's end."""
    password_flag: str | None = None
    joins_password = False
    for index, word in enumerate(words):
        before = words[index - 1] if index else ""
        if before == password_flag:
            password_flag = None  # The command that sshpass starts has a -p of its own.
            secret = word if is_secret(word, Secrecy.CERTAIN) else ""
        elif (joins_password or password_flag == "-p") and word.startswith("-p"):
            secret = word.removeprefix("-p")
        else:
            secret = _secret_of_any_program(before, word)
        if secret:
            yield index, len(word) - len(secret)
        program = word.rpartition("/")[2]
        if program in ("ssh", "scp", "rsync", *_SHELL_OPERATORS):
            password_flag, joins_password = None, False
        password_flag = _PASSWORD_FLAGS.get(program) or _PASSWORD_FLAGS.get(f"{before} {word}", password_flag)
        joins_password |= program in _JOINS_ITS_PASSWORD


def _secret_of_any_program(before: str, word: str) -> str:
    """Returns the secret that a word ends with, as in `-u user:SECRET`, `--token SECRET` and `token=SECRET`, or ""."""
    follows_login_flag = before in _LOGIN_FLAGS or word.startswith(("-u", "--user=", "--proxy-user="))
    if follows_login_flag and (login := _LOGIN.fullmatch(word)):
        return login[1] if is_secret(login[1], Secrecy.CERTAIN) else ""
    if not word.startswith("--") and is_secret(word, _secrecy_after(before, word)):
        return word
    name, equals, value = word.partition("=")
    if not equals or " " in name:
        return ""
    is_script = " " in value and _RUNS_A_SCRIPT.fullmatch(before)
    return value if not is_script and is_secret(value, secrecy_of_setting(name)) else ""


def in_command_text(text: str) -> Iterator[Span]:
    """Yields the secrets in a command that is quoted in a text.

    Quotes nest in ways that no shell parser follows, as in Command '['a', 'b']', so here they only separate words.
    """
    # A pair such as name=value is left to the rules for assignments, which know code when they see it.
    matches = list(_WORD.finditer(text))
    for index, offset in among_words([match[0] for match in matches]):
        word = matches[index]
        start, end = word.start() + offset, word.end()
        if word[0][:offset].endswith("=") and not word[0].startswith("-"):
            continue
        if not offset and not _may_follow(matches[index - 1], word):
            continue
        quote = text[word.start() - 1 : word.start()]
        if quote in ("'", '"') and (closing := text.find(quote, end)) >= 0:
            end = closing
        yield Span(start, end)


def _may_follow(name: re.Match[str], value: re.Match[str]) -> bool:
    """Decides whether a word may be the value of the name before it. After `self.password` in code, it is not."""
    gap = name.string[name.end() : value.start()]
    if "," in gap:  # In a list both are quoted, unlike in add_argument("--password", type=str).
        return name[0].startswith("-") and gap.endswith(("'", '"'))
    is_config_override = name[0].isupper() and "." in name[0] and value[0] != "="  # An example is `DB.PASSWORD word`.
    return name[0].startswith("-") or name[0] == "login" or is_config_override


def _secrecy_after(before: str, word: str) -> Secrecy:
    if before == "login":  # An example is `wandb login KEY`.
        return Secrecy.NONE if "." in word else Secrecy.POSSIBLE
    if not _SETTING.fullmatch(before) or before.endswith((".py", ".sh")) or re.fullmatch(r"-[A-Za-z]", word):
        return Secrecy.NONE
    return secrecy_of_setting(before)
