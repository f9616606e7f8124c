"""The heap scan finds the user's variables, wherever the user's code and the frameworks lie."""

import sys
import textwrap

import pytest

SCANS = """
    import trainwatch_probe
    files, rows, _ = trainwatch_probe.load("trainwatch_heap_scan").scan(sys._getframe())
    print([os.path.basename(file) for file in files], "leak" in [path for path, *_ in rows])
"""


def put_module(lab, path, source=""):
    (lab.folder / path).parent.mkdir(parents=True, exist_ok=True)
    (lab.folder / path).write_text(source)


def output_of(lab, name="job.py"):
    return lab.complete(lab.quietly([sys.executable, name]), text=True).stdout


def test_a_project_in_a_folder_named_like_site_packages_is_scanned(lab):
    (lab.folder / "my-packages").mkdir()
    lab.script("    leak = [[], []]" + SCANS, name="my-packages/job.py")
    assert output_of(lab, "my-packages/job.py") == "['job.py'] True\n"


@pytest.mark.parametrize(("tree", "framework"), [("pytorch", "torch"), ("checkout/src", "transformers")])
def test_a_framework_that_runs_from_its_source_tree_does_not_crowd_out_the_users_modules(lab, tree, framework):
    parts = [f"part{number}" for number in range(70)]
    put_module(lab, f"{tree}/{framework}/__init__.py", f"from . import {', '.join(parts)}")
    for part in parts:
        put_module(lab, f"{tree}/{framework}/{part}.py")
    put_module(lab, "datasets/__init__.py", "leak = [[], []]")  # The user's own package may have a framework's name.
    lab.script(f"    sys.path.insert(0, os.path.abspath({tree!r})); import {framework}, datasets" + SCANS)
    assert output_of(lab) == "['job.py', '__init__.py'] True\n"


def test_a_long_answer_is_cut_short_and_does_not_overwrite_the_rest_of_the_table(lab):
    folder = "/".join(["a_long_name" * 20] * 3)
    (lab.folder / folder).mkdir(parents=True)
    job = """
        import ast, struct, trainwatch_layout as layout, trainwatch_probe
        globals().update({f"list{number}": [1, 2] for number in range(400)})
        table = trainwatch_probe.open_table()
        os.pwrite(table, struct.pack(layout.SCAN_REQUEST_FORMAT, os.getpid(), 1), layout.SCAN_REQUEST_AT)
        trainwatch_probe.load("trainwatch_listener").listener.listen()
        _, length = struct.unpack(layout.SCAN_ANSWER_FORMAT, os.pread(table, 16, layout.SCAN_ANSWER_AT))
        _, rows, is_complete = ast.literal_eval(os.pread(table, length, layout.SCAN_TEXT_AT).decode())
        print(bool(rows), is_complete, any(os.pread(table, 8, layout.COLLECTIVES_REQUEST_AT)))
    """
    lab.script(job, name=f"{folder}/job.py")
    assert output_of(lab, f"{folder}/job.py") == "True False False\n"


@pytest.mark.parametrize("kept", ["bytearray(10**7)", "(bytearray(10**7), bytearray(10**7))"])
def test_a_librarys_store_keeps_its_name_while_a_helper_has_it_as_an_argument(lab, kept):
    library = f"""
        class Store:
            pass
        def evaluate(interrupt):
            store, own = Store(), bytearray(10**7)
            store.kept = {kept}
            return join(store.kept, interrupt)
        def join(parts, interrupt):
            return join(parts[0], interrupt) if type(parts) is tuple else interrupt()
    """
    put_module(lab, "site-packages/acme.py", textwrap.dedent(library))
    lab.script("""
        sys.path.append(os.path.abspath("site-packages"))
        import acme, trainwatch_probe
        _, rows, _ = acme.evaluate(lambda: trainwatch_probe.load("trainwatch_heap_scan").scan(sys._getframe()))
        print(sorted({path.split("[")[0] for path, *_ in rows} & {"store.kept", "parts", "own"}))
    """)
    assert output_of(lab) == "['own', 'store.kept']\n"


def test_the_scan_of_libraries_calls_none_of_their_code_and_reports_only_what_grows(lab):
    library = """
        def called(*_):
            print("called")
        class Meta(type):
            __getattribute__ = __hash__ = __eq__ = called
        class Nosy(list, metaclass=Meta):
            __len__ = __iter__ = __getattribute__ = __hash__ = __eq__ = __bool__ = called
        class Lazy:
            __getattribute__ = __bool__ = called
            __class__ = __dict__ = property(called)
        grows, stays, lazy = Nosy([1, 2]), Nosy([1, 2]), Lazy()
    """
    put_module(lab, "site-packages/acme.py", textwrap.dedent(library))
    lab.script("""
        sys.path.append(os.path.abspath("site-packages"))
        import acme, trainwatch_probe
        for _ in range(2):
            _, rows, _ = trainwatch_probe.load("trainwatch_heap_scan").scan(sys._getframe())
            print([path for path, *_ in rows if path.startswith("acme")])
            list.append(acme.grows, 3)
    """)
    assert output_of(lab) == "[]\n['acme.grows']\n"
