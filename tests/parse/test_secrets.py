"""Tests what is hidden, what stays readable, and that hiding changes no incident. Every secret here is made up."""

import gzip
import json
import random
import string
import sys
import time
from pathlib import Path

import msgspec
import pytest
from support import TESTS

from trainwatch.config.settings import Settings
from trainwatch.engine.engine import Engine
from trainwatch.model import records
from trainwatch.model.effects import Publish
from trainwatch.model.stacks import Frame
from trainwatch.parse.lines import LineSplitter
from trainwatch.parse.redact import Redactor
from trainwatch.parse.secrets.literals import quotable
from trainwatch.parse.source import describe_line
from trainwatch.report.anonymous import anonymized
from trainwatch.sensors.source import quoted

KEY = "Vb3nQ8xTr5mKw2Jd"
HASH = "4be1f07c92d3a6580e7d41bc9a3f2e6d08c5b7a1"
WORD = "marmalade"


def cases(text):
    return text.strip("\n").split("\n")


# In these, @@ stands for the secret.
UNDER_A_CERTAIN_NAME = cases(r"""
Using API key: @@
  comet_api_key ................... @@
db_password..........@@
│ hub_token │ @@ │
password      @@
  password: @@
{'db': {'password': '@@', 'port': 5432}}
{"body": "{\"client_secret\": \"@@\"}"}
Namespace(lr=0.1, wandb_api_key='@@', step=3)
export DB_PASSWORD=@@
PGPASSWORD=@@ psql -h db
Server=db;User Id=me;Password=@@;Encrypt=true
<password>@@</password>
clientSecret => @@
AWS Secret Access Key: @@
> Authorization: Basic @@
{'X-Api-Key': '@@'}
Cookie: theme=dark; session=@@
redis://:@@@cache:6379/0
GET /v1/data?access_token=@@&page=2
Command '['upload', '--api-key', '@@']' returned non-zero exit status 1.
Command '['curl', '-u', 'me:@@', 'x']' returned non-zero exit status 6.
Command 'sshpass -p @@ scp a b' returned non-zero exit status 5.
+ mysql -u root -p@@ results
+ docker login -u me -p @@ registry
running --token @@ --seed 1
running --token=@@ --seed 1
opts: DB.PASSWORD @@
Args(password=@@, lr=0.1)
Authorization: Digest @@
password=a&@@
calling get(url, auth=('me', '@@'))
""")
UNDER_A_POSSIBLE_NAME = cases("""
403 Client Error: Forbidden for url: https://data.example.org/a?key=@@
https://store.example.org/a?sv=2024&sig=@@
token: @@
logged in with token @@
the password is @@
your API key is: @@
[('X-Api-Key', '@@')]
wandb.key=@@
+ wandb login @@
Bearer @@
""")
IN_CODE_UNDER_A_NAME = cases("""
api_key: str = "@@"
api_key: Optional[str] = field(default="@@")
password = os.getenv("DB_PASSWORD", "@@")
password = os.environ.get("P") or '@@'
os.environ.setdefault("COMET_API_KEY", "@@")
os.environ["HF_TOKEN"] = "@@"
parser.add_argument("--password", type=str, help="(old)", default="@@")
requests.get(url, auth=("me", "@@"))
server.login(user, "@@")
login(token="@@")
if password == b"@@":
run(["upload", "--api-key", "@@"])
os.system("curl -u me:@@ x")
x = 1  # password: @@
""")
IN_CODE_WITH_NO_NAME = cases("""
client = Client("@@")
KEYS = ["@@", other]
client = Client(region)  # was @@
post(f"https://example.org/hook/@@/{run}")
print("sign in with @@\\n")
text = \"\"\"@@
"@@",
"@@
""")


@pytest.mark.parametrize(
    ("line", "secret"),
    [(line, secret) for line in UNDER_A_CERTAIN_NAME for secret in (KEY, HASH, WORD, "test1234", "48151623")]
    + [(line, secret) for line in UNDER_A_POSSIBLE_NAME for secret in (KEY, HASH, "hunter22")]
    + [
        ("Max retries exceeded with url: /services/T0AAA/B0BBB/@@ (Caused by NameResolutionError)", KEY),
        ("Max retries exceeded with url: /api/webhooks/1234/@@", KEY),
        ("for url: https://chat.example.org/bot1122334455:AA@@-x_yz/sendMessage", KEY),
        ("Incorrect API key provided: @@. You can find yours in the settings", KEY),
        ("api_keys: ['other', '@@']", KEY),
        ("**password** (str): @@", KEY),
        ("token: @@.ab", KEY),
        ("echo @@ | docker login --password-stdin", KEY),
        ("POST https://example.org/hooks/@@ failed", KEY + "p0Ze"),
        ("@@", f"{KEY}/{KEY}+{KEY}{KEY[:14]}"),
        ("got @@ back", f"{KEY}/x{KEY}Zr4Tq1"),
    ],
)
def test_a_secret_in_the_output_is_hidden_and_nothing_else(line, secret):
    shown = Redactor().text(line.replace("@@", secret, 1))
    assert secret not in shown and "[hidden]" in shown
    assert line[:4] in ("@@", shown[:4])
    assert Redactor().text(shown) == shown


IN_CODE = [(line, secret) for line in IN_CODE_UNDER_A_NAME for secret in (KEY, HASH, WORD)]
IN_CODE += [(line, secret) for line in IN_CODE_WITH_NO_NAME for secret in (KEY, HASH, "k3x9p2m7qa")]
IN_CODE += [('Client("@@")', "Winter2031!"), ('Client("@@")', "0b9c2f4e-71aa-4c3d-9e05-6d2f8a1b7c34")]


@pytest.mark.parametrize(("line", "secret"), IN_CODE)
def test_source_keeps_its_code_and_loses_the_secret(line, secret):
    clean, source, expected = Redactor().text, line.replace("@@", secret), line.replace("@@", "[hidden]")
    assert quoted(Frame("job.py", "f", 1), [source], clean).text == expected
    assert describe_line([source], 1, "<lambda>", clean).text == expected
    for gutter in ("    ", "[rank3]:     ", "│ ❱ 12 │   ", "----> 7 ", "(Actor pid=12)     "):
        assert clean(gutter + source) == gutter + expected


@pytest.mark.parametrize(
    ("source", "secret"),
    [
        ('parser.add_argument(\n    "--password",\n    default="@@",\n)', WORD),
        ('API_KEY = (\n    "@@"\n)', WORD),
        ('password = os.getenv(\n    "DB_PASSWORD",\n    "@@",\n)', WORD),
        ('NOTES = """\nfirst\n@@\nlast\n"""', "k3x9p2m7qa"),
        ("x = 'it\\'s'  # \"\"\"\nsign('''\n@@''')", HASH),
    ],
)
def test_a_line_is_read_with_the_statement_that_it_is_part_of(source, secret):
    lines = source.replace("@@", secret).split("\n")
    each_alone = [quotable(lines, number, number)[0] for number in range(1, len(lines) + 1)]
    assert each_alone == quotable(lines, 1, len(lines)) == source.replace("@@", "[hidden]").split("\n")


def test_a_secret_of_several_lines_leaves_the_line_numbers_as_they_are():
    lines = ['PRIVATE_KEY = """one', "two", 'three"""', "train()"]
    assert quotable(lines, 2, 9) == ["[hidden]", '[hidden]"""', "train()"]


def test_the_loops_and_locks_around_a_line_lose_their_secrets_too():
    lines = [f'for row in fetch("{HASH}"):', f'    with lock_for("{HASH}"):', "        train(row)"]
    code = describe_line(lines, 3, "<module>")
    assert (code.loops[0].header, code.holds) == ('for row in fetch("[hidden]"):', ("lock_for('[hidden]')",))


@pytest.mark.parametrize(
    "line",
    cases(rf"""
next_token = logits.argmax(-1)
token = tokens[position]
loader = DataLoader(data, pin_memory=True)
password = args.password
password = getpass("Password: ")
connect(host, password=given, api_key=api_key)
def sign_in(password: str, token: Optional[str] = None):
api_key = os.environ["OPENAI_API_KEY"]
headers = {{"Authorization": f"Bearer {{token}}"}}
url = f"postgres://{{user}}:{{password}}@db/results"
best = sorted(runs, key=lambda run: run["val/top1_accuracy"])
for key in ("password", "username"):
key = "encoder.layers.0.self_attn.q_proj.weight"
tokenizer.pad_token = "<|endoftext|>"
model = load("meta-llama/Llama-3.1-8B-Instruct", revision="{HASH}")
net = create_model("resnet50", dtype="bfloat16", head="GPT2LMHeadModel", data="cifar100")
image = open("images/{HASH}.jpg")
state = torch.load("/data/runs/k3x9p2m7qa/last.ckpt")
raise ValueError("the batch has no labels, see docs/data.md")  # it's rare
print(f"step {{step:06d}} loss={{loss:.4f}}", time.strftime("%Y%m%d-%H%M%S"))
match = re.match(r"^[A-Za-z0-9_]+\d{{4}}$", name)
path = hf_hub_download_with_retries(x1y1x2y2, "conv3x3_1024x1024")
"""),
)
def test_ordinary_code_stays_as_it_is(line):
    clean = Redactor().text
    assert (quoted(Frame("job.py", "f", 1), [line], clean).text, clean(f"    {line}")) == (line, f"    {line}")


@pytest.mark.parametrize(
    "line",
    cases(f"""
step 40 loss/token: nan
step 40 secret_loss: 0.25 loss_secret=inf key: 0.5 pass: 3 ms/token: 12
| epoch | token | key | loss |
Password: Traceback (most recent call last):
Password: step 1 loss 0.5
Password:step=1 loss=nan
INFO:app.secrets:step 5 loss nan
HEAD is now at {HASH}
  commit: {HASH}
FileNotFoundError: [Errno 2] No such file or directory: 'images/{HASH}.jpg'
loading /cache/models--gpt2/snapshots/{HASH}/model.safetensors
saved to runs/{KEY}{KEY}/best
GET https://example.org/gpt2/resolve/{HASH}/config.json
  File "/cache/{HASH}/sk-experimentsofthisweek/auth.py", line 1024, in hf_downloadeverything
auth.py:102400: UserWarning: the token is missing
KeyError: 'n02085620_10074'
Missing key(s) in state_dict: "layer1.0.conv1.weight"
Unexpected key encoder.block12.attention
GPU-0b9c2f4e-71aa-4c3d-9e05-6d2f8a1b7c34 has fallen off the bus
frame #3: _ZN3c106detail14torchCheckFailEPKcS2_jRKSs + 0x64
error: --password is required
  use_auth_token ........ False
monitor_key: val/top1_accuracy
+ mkdir -p checkpoints && docker run -u 1000:1000 -p 8080:80 image
"""),
)
def test_ordinary_output_stays_as_it_is(line):
    assert Redactor().text(line) == line


@pytest.mark.parametrize(
    ("command", "secret"),
    [
        (command, secret)
        for command in [
            ["train", "--api-key", "@@"],
            ["train", "--token=@@"],
            ["train", "+db.password=@@"],
            ["train", "--opts", "DB.PASSWORD", "@@"],
            ["train", "--config", '{"password": "@@"}'],
            ["env", "HF_TOKEN=@@", "train"],
            ["curl", "-H", "Authorization: Bearer @@"],
            ["curl", "--user=me:@@"],
            ["sshpass", "-p", "@@", "ssh", "-p", "2222"],
            ["aws", "configure", "set", "aws_secret_access_key", "@@"],
            ["sh", "-c", "train; curl -u me:@@ x"],
            ["sh", "-c", "train && sshpass -p '@@' scp a b"],
            ["sh", "-c", "DB_PASSWORD=@@ train"],
        ]
        for secret in (KEY, WORD)
    ]
    + [(["train", "wandb.key=@@"], HASH), (["wandb", "login", "@@"], HASH), (["a", "--password", "@@"], "two words")],
)
def test_a_secret_in_a_command_is_hidden_there_and_when_the_job_prints_it(command, secret):
    redactor = Redactor()
    shown = redactor.command([word.replace("@@", secret) for word in command])
    assert shown == [word.replace("@@", "[hidden]") for word in command]
    assert redactor.text(f"connecting with {secret}.") == "connecting with [hidden]."


@pytest.mark.parametrize(
    "command",
    [
        "python -u attention.py --monitor_key train_loss --token_mixer attention --pin_memory true",
        "python --use_auth_token train.py --token_file secrets/hub.txt --max_tokens 409600",
        f"python train.py --revision {HASH} --cache_key {HASH} data.key=image",
        "ssh -p 2222 login mkdir -p checkpoints",
    ],
)
def test_an_ordinary_command_stays_as_it_is_and_teaches_nothing(command):
    redactor = Redactor()
    assert (redactor.command(command.split()), redactor.known) == (command.split(), ())


def test_the_environment_teaches_its_secrets_and_no_more():
    redactor = Redactor()
    redactor.learn_environment({"HF_TOKEN_WRITE": WORD, "COMET_KEY": KEY, "STORE": "s3://me:hunter22@host"})
    redactor.learn_environment({"PWD": "/data/x9k2", "MONITOR_KEY": "accuracy", "GOOGLE_CREDENTIALS": "/etc/a.json"})
    assert set(redactor.known) == {WORD, KEY, "hunter22"}


def test_a_password_that_is_a_word_stays_where_it_is_only_that_word():
    redactor = Redactor()
    redactor.learn(["memory", "100000"])
    assert redactor.text("signing in with memory and 100000") == "signing in with [hidden] and [hidden]"
    for line in ["CUDA out of memory", "/home/memory/a.py", "pin_memory=1", "memory(x)", "step 100000", "100000,0.5"]:
        assert redactor.text(line) == line


@pytest.mark.parametrize(
    "lines",
    [["Validation | step 1 | Validation | loss 0.5"], ["epoch  box_loss  Validation", "    3      0.25          17"]],
    ids=["twice in a line", "in a table's header"],
)
def test_and_where_the_metrics_depend_on_it(lines):
    redactor = Redactor()
    redactor.learn(["Validation"])
    assert detected([redactor.text(line) for line in lines]) == detected(lines)


@pytest.mark.parametrize(("length", "most_missed"), [(16, 20), (32, 5)])
@pytest.mark.parametrize("alphabet", [string.ascii_letters + string.digits, "0123456789abcdef"], ids=["62", "hex"])
def test_nearly_every_random_key_in_code_is_dropped_though_it_has_no_name(alphabet, length, most_missed):
    chance = random.Random(3)
    keys = ["".join(chance.choices(alphabet, k=length)) for _ in range(1000)]
    assert sum(key in quotable([f'Client("{key}")'], 1, 1)[0] for key in keys) <= most_missed


@pytest.mark.parametrize("piece", ["a", "key ", "key=", "'", '"a', "(", "a.", "-u ", "1 ", "://a:", "aB3/", "x='k',"])
def test_no_line_takes_long(piece):
    redactor, began = Redactor(), time.process_time()
    redactor.learn(["marmalade"])
    redactor.text(f"    password marmalade {piece * 2000}"[:2000])
    assert time.process_time() - began < 0.5


def test_an_anonymized_report_loses_the_secrets_that_an_earlier_release_stored():
    stored = {"command": ["a", f"wandb.key={HASH}"], "output": [f"API key: {KEY}"], "lines": [f'"{KEY}",']}
    assert anonymized(stored, [], [], []) == {
        "command": ["a", "wandb.key=[hidden]"],
        "output": ["API key: [hidden]"],
        "lines": ['"[hidden]",'],
    }


def detected(lines):
    """Returns all that the engine makes of these lines, but for the text that it quotes."""
    engine, incidents, positions = Engine(records.Started("scan", 0, [], {}), Settings()), {}, []
    for record in [*(records.Output("log", [line]) for line in lines), records.Ended()]:
        incidents |= {effect.number: effect.incident for effect in engine.feed(record) if isinstance(effect, Publish)}
        position = engine.history.output.losses.position
        positions.append(repr((position.step, position.epoch, position.loss)))
    facts = [
        (
            (incident.kind, incident.cause, incident.confidence, incident.advice),
            (incident.first_bad_step, incident.last_good_step),
            incident.culprit and msgspec.structs.replace(incident.culprit, source=None),
            [stack.frames for stack in incident.stacks],
        )
        for incident in incidents.values()
    ]
    return positions, facts


METRICS = ["train_loss", "loss/token", "loss_key", "secret_loss", "loss", "pin_loss", "auth/loss"]
FOLDERS = ["attention", "memory", HASH, KEY * 2, "secret", "sk-experimentsofthisweek"]
ERRORS = [
    "RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB",
    "OSError: [Errno 28] No space left on device",
    "RuntimeError: DataLoader worker (pid 100000) is killed by signal: Killed.",
    "InvalidToken: signature expired",
    "KeyError: 'password'",
]
# Each of these is also something that the made-up log says.
PASSWORDS = ["train_loss", "attention", "memory", "device", "Traceback", "RuntimeError", "100005", "Killed", "recent"]


def made_up_log(chance):
    metric, prefix = chance.choice(METRICS), chance.choice(["", "", "[rank1]: "])
    is_table, goes_bad_at = chance.random() < 0.3, chance.choice([10, 99])
    lines = [f"step,{metric}"] * is_table
    for step in range(30):
        loss = "nan" if step >= goes_bad_at else f"{1 / (step + 1):.4f}"
        secret = chance.choice(UNDER_A_CERTAIN_NAME + UNDER_A_POSSIBLE_NAME).replace("@@", KEY)
        before, after = chance.choice(["", "", "Password: "]), chance.choice(["", " token: 7", f" api_key={KEY}"])
        lines += [f"{100000 + step},{loss}" if is_table else f"{before}step {100000 + step} {metric}: {loss}{after}"]
        lines += [secret] * (chance.random() < 0.2)
    if chance.random() < 0.7:
        lines.append("Traceback (most recent call last):")
        for function in ["<module>", chance.choice(["attention", "memory", "hf_downloadeverything"])]:
            lines.append(
                f'  File "/job/{chance.choice(FOLDERS)}/a.py", line {chance.choice([7, 100005])}, in {function}'
            )
            lines.append("    " + chance.choice(IN_CODE_UNDER_A_NAME + IN_CODE_WITH_NO_NAME).replace("@@", KEY))
        lines.append(chance.choice(ERRORS) + chance.choice(["", f" (token={KEY})"]))
    return [prefix + line for line in lines]


def test_redaction_changes_nothing_that_is_detected_in_made_up_logs():
    kinds = set()
    for seed in range(150):
        chance, redactor = random.Random(seed), Redactor()
        lines = made_up_log(chance)
        redactor.command(["train", "--monitor_key", chance.choice(METRICS), "--password", chance.choice(PASSWORDS)])
        redacted, expected = [redactor.text(line) for line in lines], detected(lines)
        assert detected(redacted) == expected, seed
        assert [line for line in redacted if KEY in line and "File " not in line] == [], seed
        kinds |= {facts[0][1] for facts in expected[1]}
    assert kinds >= {"gpu_oom", "disk_full", "exception"} and len(kinds) > 3


@pytest.mark.parametrize("log", sorted(TESTS.glob("captures/*nan.log.gz")), ids=lambda path: path.name)
def test_nor_in_real_logs_whose_every_word_is_a_password(log):
    lines = LineSplitter(thins=False).feed(gzip.decompress(log.read_bytes()))[-150:]
    redactor = Redactor()
    redactor.learn(
        word for line in lines for word in line.replace("=", " ").replace(":", " ").split() if word.isalpha()
    )
    assert detected([redactor.text(line) for line in lines]) == detected(lines)


def test_a_crash_is_told_with_its_code_and_its_real_file_and_without_a_secret(lab, webhook):
    (lab.folder / HASH).mkdir()
    source = f"""
        def attention(note):
            spare = "{KEY}"
            print("API key:", "{KEY}", flush=True)
            raise ValueError(str(["upload", "--token", note]) + "{KEY}"[:0])
        wait_to_be_watched()
        attention("{WORD}"[::-1])
    """
    lab.script(source, f"{HASH}/job.py")
    job = lab.watch([sys.executable, f"{HASH}/job.py", "--token_mixer", "attention"], "--notify", webhook.url)
    lab.let_start()
    assert job.wait(60) == 1
    culprit = lab.incident()["culprit"]
    assert (Path(culprit["file"]), culprit["function"]) == (lab.folder / HASH / "job.py", "attention")
    assert '    spare = "[hidden]"' in culprit["excerpt"]["lines"]
    files = [path for path in lab.run_folder.rglob("*") if path.is_file()]
    written = b"".join(gzip.decompress(f.read_bytes()) if f.suffix == ".gz" else f.read_bytes() for f in files).decode()
    assert webhook.taken
    assert [secret for secret in (KEY, WORD[::-1]) if secret in written + json.dumps(webhook.taken)] == []
