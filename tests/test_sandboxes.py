"""The conformance suite: what every engine must do. The cluster tests run it on each placement."""

import contextlib
import gzip
import socket
import textwrap
import threading
import time
import uuid

import pytest
from goalrun.sandbox.base import Job, Layout, Limits, SandboxLostError
from goalrun.sandbox.choose import Needs, open_engine
from goalrun.sandbox.stage import Stage
from support.project import processes_naming

LIMITS = Limits(memory=256 * 2**20, disk=16 * 2**20, output=2**20, processes=32)


class Box:
    def __init__(self, engine, stage, limits=LIMITS, shown=None):
        self.shown, self.stage = shown or stage.folder(), stage
        (self.shown / "data").write_text("original")
        (self.shown / "data").chmod(0o666)
        self.sandbox = engine.start(Layout({"shown": self.shown}, limits, writes_out=True))
        self.sandbox.wait_until_ready()

    def sh(self, command, seconds=30):
        self.out = self.stage.folder()
        self.sandbox.begin(
            Job("command", command, seconds, collect=True, preload=("numpy.random",))
        )
        return self.sandbox.finish(self.out)

    def python(self, source, seconds=30):
        (self.shown / "job.py").write_text(textwrap.dedent(source))
        (self.shown / "job.py").chmod(0o644)
        return self.sh("python3 shown/job.py", seconds)

    def still_works(self):
        return self.sandbox.reusable and self.sh("echo fine").stdout == b"fine\n"


@pytest.fixture
def stage(tmp_path):
    with contextlib.closing(Stage(tmp_path / "stages")) as opened:
        yield opened


@pytest.fixture
def shown(stage):
    return stage.folder()


@pytest.fixture
def engine(sandbox, stage):
    with contextlib.closing(open_engine(sandbox, Needs(), stage, {})) as opened:
        yield opened


@pytest.fixture
def open_box(engine, stage, shown):
    with contextlib.ExitStack() as opened:

        def start(limits=LIMITS):
            box = Box(engine, stage, limits, shown)
            opened.callback(box.sandbox.close)
            return box

        yield start


@pytest.fixture
def box(open_box):
    return open_box()


def test_a_job_gives_its_status_streams_and_files(box):
    done = box.sh("mkdir out/a; cat shown/data > out/a/copy; echo printed; echo logged >&2")
    assert (done.ok, done.stdout, done.stderr) == (True, b"printed\n", b"logged\n")
    assert (box.out / "a/copy").read_text() == "original"
    assert box.sh("exit 7").status == 7
    assert box.python("import numpy, scipy.optimize; print(numpy.ones(3).sum())").stdout == b"3.0\n"


def test_large_output_files_arrive_whole(box):
    assert box.python("open('out/big', 'wb').write(bytes(range(256)) * 40000)").ok
    assert (box.out / "big").read_bytes() == bytes(range(256)) * 40000


def test_a_forked_script_ends_as_a_real_interpreter_would(box):
    done = box.python("""
        import atexit, gzip, sys, threading, time
        unclosed = open("out/unclosed", "w"); unclosed.write("flushed")
        packed = gzip.open("out/packed", "wt"); packed.write("finished")
        atexit.register(lambda: print("at exit"))
        threading.Thread(target=lambda: (time.sleep(0.1), print("thread"))).start()
        print(__name__, sys.argv)
    """)
    assert done.stdout == b"__main__ ['shown/job.py']\nthread\nat exit\n"
    assert (box.out / "unclosed").read_text() == "flushed"
    assert gzip.decompress((box.out / "packed").read_bytes()) == b"finished"
    failed = box.python("raise KeyError('gone')")
    assert failed.status == 1 and b"job.py" in failed.stderr and b"_goalrun" not in failed.stderr


def test_a_forked_script_can_use_multiprocessing(box):
    done = box.python("""
        import multiprocessing
        def twice(x): return 2 * x
        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(2) as pool:
                    print(pool.map(twice, [1, 2]))
    """)
    assert done.stdout == b"[2, 4]\n[2, 4]\n", done.stderr


def test_unseeded_randomness_differs_between_jobs_and_hashes_do_not(box):
    source = "import numpy, random; print(numpy.random.rand(), random.random(), hash('a'))"
    first, second = (box.python(source).stdout.split() for _ in range(2))
    assert [a == b for a, b in zip(first, second, strict=True)] == [False, False, True]


def test_a_job_has_no_root_and_no_capability(box):
    status = dict(
        line.split(":\t")
        for line in box.sh("cat /proc/self/status").stdout.decode().splitlines()
        if ":\t" in line
    )
    assert "0" not in status["Uid"].split()
    assert {int(status[f"Cap{kind}"], 16) for kind in ("Eff", "Prm", "Amb", "Bnd")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert box.sh("unshare --user true").status != 0


def test_only_scratch_and_out_are_writable(box):
    assert box.sh("echo changed > shown/data").status != 0
    assert (box.shown / "data").read_text() == "original"
    writable = box.python("""
        import os
        for folder, inner, _ in os.walk("/"):
            inner[:] = [] if folder.count("/") > 2 else [it for it in inner if it not in ("proc", "sys")]
            try:
                os.close(os.open(folder + "/probe", os.O_CREAT))
                print(folder)
            except OSError:
                pass
    """).stdout.split()
    assert set(writable) == {b"/tmp", b"/dev/shm", b"/dev/mqueue", b"/goalrun/work/out"}
    assert box.still_works()


def test_a_listener_on_the_host_cannot_be_reached(box):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        socket.create_connection(address).close()  # it does answer from outside
        done = box.python(f"""
            import socket
            print(socket.if_nameindex()[0][1], open("/proc/net/route").read().count("\\n") <= 1)
            socket.create_connection({address}, 5)
        """)
    assert done.stdout == b"lo True\n" and b"ConnectionRefusedError" in done.stderr


def test_the_callers_environment_and_files_are_out_of_reach(open_box, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "callers-secret")
    (tmp_path / "private").write_text("callers-secret")
    done = open_box().sh(f"env; cat /proc/*/environ /proc/*/cmdline {tmp_path}/private {__file__}")
    assert b"TZ=UTC" in done.stdout
    assert b"callers-secret" not in done.stdout


def test_a_job_cannot_signal_trace_or_speak_for_the_worker(box):
    done = box.python("""
        import os, signal
        for number in (signal.SIGKILL, signal.SIGSTOP, signal.SIGINT, signal.SIGTERM):
            os.kill(1, number)
        for path in ("/proc/1/mem", "/proc/1/fd/0", "/proc/1/fd/1"):
            try:
                open(path, "wb")
                print("opened", path)
            except PermissionError:
                pass
        print(sorted(os.listdir("/proc/self/fd")))
    """)
    assert done.stdout == b"['0', '1', '2', '3']\n"  # 3 is the listing itself
    assert box.still_works()


def test_files_and_children_do_not_survive_a_job(box):
    name = f"9{uuid.uuid4().int % 10**12}"
    left = box.sh(
        f"setsid sleep {name} & touch /tmp/a /dev/shm/b out/c; mkdir -p /tmp/d/e; sleep 0.2; "
        "cat /proc/[0-9]*/cmdline; ls /tmp"
    )
    assert left.ok and left.stdout.count(name.encode()) >= 2 and left.stdout.endswith(b"a\nd\n")
    assert processes_naming(name) == []
    assert box.sh("find /tmp /dev/shm out -mindepth 1").stdout == b""
    assert box.still_works()


def test_what_one_job_printed_or_wrote_is_not_in_the_next_ones_memory(open_box):
    box = open_box(Limits())
    search = """
        import re
        found = 0
        with open("/proc/self/mem", "rb", 0) as memory:
            for line in open("/proc/self/maps").readlines():
                start, end = (int(it, 16) for it in line.split()[0].split("-"))
                if line.split()[1].startswith("rw") and end - start < 2**27:
                    memory.seek(start)
                    found += bool(re.search(b"(?:77-left){4}", memory.read(end - start)))
        print(found > 0)
    """
    assert (
        box.python("kept = ''.join(['77-left'] * 9)\n" + textwrap.dedent(search)).stdout
        == b"True\n"
    )
    assert box.python("text = '77-left' * 9; print(text); open('out/f', 'w').write(text)").ok
    assert box.python(search).stdout == b"False\n"


@pytest.mark.parametrize(
    "leaves",
    [
        "import ctypes; assert ctypes.CDLL(None).shmget(7, 4096, 0o1600) >= 0",
        "import resource; resource.prlimit(1, resource.RLIMIT_NOFILE, (99, 99))",
        "import os; os.makedirs('/tmp/a/b'); os.chmod('/tmp/a', 0)",
    ],
    ids=["shared memory", "the worker's limits", "a locked folder"],
)
def test_a_sandbox_that_cannot_be_wiped_is_not_reused(box, leaves):
    assert box.still_works()
    assert box.python(leaves).ok
    assert not box.sandbox.reusable


@pytest.mark.parametrize(
    ("limit", "over", "under"),
    [
        ("memory", "kept = [b'x' * 2**24 for _ in range(64)]; time.sleep(5)", "b'x' * 2**26"),
        (
            "memory",
            "os.fork(); os.fork(); os.fork(); kept = b'x' * 2**26; time.sleep(5)",
            "kept = b'x' * 2**26; os.fork(); os.fork(); os.fork(); time.sleep(0.3)",
        ),
        ("output", "while True: print('x' * 999)", "print('x' * 99999)"),
        ("output", "while True: os.write(2, b'x' * 999)", "os.write(2, b'x' * 9999)"),
        (
            "disk",
            "open('/tmp/f', 'wb').write(b'x' * 2**25)",
            "open('/tmp/f', 'wb').write(b'x' * 2**22)",
        ),
        ("disk", "for n in range(40000): os.mknod(f'/tmp/{n}')", "os.mknod('/tmp/f')"),
        (
            "processes",
            "while True:\n try: os.fork()\n except OSError: time.sleep(0.01)",
            "os.fork(); os.fork(); time.sleep(0.1)",
        ),
    ],
    ids=["memory", "memory of children", "stdout", "stderr", "bytes", "files", "processes"],
)
def test_a_job_past_a_limit_is_ended_and_one_within_it_is_not(box, limit, over, under):
    assert box.python(f"import os, time\n{over}").limit == limit
    assert box.python(f"import os, time\n{under}").ok
    assert box.still_works()


@pytest.mark.parametrize(
    "hang", ["while :; do :; done", "trap '' TERM; exec >&- 2>&-; sleep 99", "kill -STOP $$"]
)
def test_a_job_that_hangs_is_ended_at_its_time_limit(box, hang):
    assert box.sh(hang, seconds=0.3).limit == "seconds"
    assert box.still_works()


def test_cpu_is_capped(box):
    done = box.python("""
        import os, time
        os.sched_setaffinity(0, range(os.cpu_count()))
        began = time.monotonic()
        child = os.fork()
        while time.monotonic() < began + 1.5: pass
        if child:
            os.wait()
            print(sum(os.times()[:4]) / (time.monotonic() - began))
    """)
    assert float(done.stdout) < 1.25  # two busy processes, one core


@pytest.mark.parametrize(
    "makes",
    [
        "ln -s ../answers/a out/a",
        "mkfifo out/a",
        "mkdir out/d; ln -s / out/d/a",
        "truncate -s 1T out/a",
    ],
)
def test_out_may_hold_regular_files_only(box, makes):
    assert box.sh(makes).problem
    assert [path for path in box.out.rglob("*") if not path.is_dir()] == []
    assert box.sh("touch out/a").ok


def test_a_running_job_can_be_interrupted(box):
    threading.Timer(0.3, box.sandbox.interrupt).start()
    began = time.monotonic()
    with pytest.raises(SandboxLostError):
        box.sh("sleep 25")
    assert time.monotonic() - began < 20
