"""Fit on a Dask cluster of separate hosts, cut a worker's link halfway, and try Ctrl-C.

    sudo python benchmarks/hosts.py PHOTOS [--images 96] [--features dinov2] [--only TRIAL ...]

PHOTOS has a subfolder for each class. This needs Linux, root, iproute2 and util-linux.

The scheduler, two workers and the client each get a network namespace. Links join these to each
other and to nothing else, so none reaches the Hub, and the machine's own network is not touched.
For the scheduler and the workers, empty folders are mounted over the photos and the caches. The
namespaces and processes are removed at the end. Every model must predict what one machine does.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from huggingface_hub.constants import HF_HOME, HF_HUB_CACHE

import taxokern
from taxokern.features import FeatureCache

HOSTS = ["scheduler", "worker1", "worker2", "client"]
ADDRESSES = {host: f"192.0.2.{n}" for n, host in enumerate(HOSTS, 1)}  # reserved for examples
SCHEDULER = f"tcp://{ADDRESSES['scheduler']}:8786"
PATIENCE = 600  # seconds, after which a command counts as hanging
PHOTOS_PER_CLASS, NEW_PER_CLASS = 8, 2

# The command line, which also prints the stage of each task that comes back from the cluster.
CLIENT = """
from taxokern import cli
from taxokern._cluster._dispatch import Dispatch

def announced(self, items, results=Dispatch.results):
    for result in results(self, items):
        print("task", self.stage, flush=True)
        yield result

def start(self, workers, function, start=Dispatch.__init__):
    module = getattr(function, "func", function).__module__
    self.stage = "extraction" if "features" in module else "fit"
    start(self, workers, function)

Dispatch.__init__, Dispatch.results = start, announced
cli.main()
"""


class Cluster(ExitStack):
    """The hosts and their processes. A bridge in the scheduler's namespace joins them."""

    def __init__(self, folder, hidden):
        super().__init__()
        self.folder, self.hidden, self.processes = folder, hidden, {}

    def namespace(self, host):
        return f"taxokern-{os.getpid()}-{host}"

    def ip(self, host, arguments):
        command = ["ip", "-netns", self.namespace(host), *arguments.split()]
        return subprocess.check_output(command, text=True)

    def build(self):
        for host in HOSTS:
            subprocess.check_call(["ip", "netns", "add", self.namespace(host)])
            self.callback(subprocess.call, ["ip", "netns", "delete", self.namespace(host)])
            if host == "scheduler":
                self.ip(host, "link add name lan type bridge")
            else:
                peer = f"peer name lan netns {self.namespace(host)}"
                self.ip("scheduler", f"link add name {host} type veth {peer}")
                self.plug(host)
            self.ip(host, f"address add {ADDRESSES[host]}/24 dev lan")
            self.ip(host, "link set dev lan up")
            self.ip(host, "link set dev lo up")
            assert not self.ip(host, "route show default")

    def plug(self, host):
        self.ip("scheduler", f"link set dev {host} master lan up")

    def cut(self, host):
        """Drop the host's packets without telling either end, as a broken switch does."""
        self.ip("scheduler", f"link set dev {host} nomaster")

    def spawn(self, host, command, **options):
        command = ["ip", "netns", "exec", self.namespace(host), *map(str, command)]
        process = self.enter_context(subprocess.Popen(command, **options))
        self.callback(process.kill)
        return process

    def start(self, host):
        """Start Dask on the host, in place of any earlier process, and wait until it is ready."""
        if host in self.processes:
            self.processes[host].kill()
        options = f"--host {ADDRESSES[host]} --no-dashboard --dashboard-address 127.0.0.1:0"
        if host == "scheduler":
            dask, ready = f"scheduler {options}", "Scheduler at"
        else:
            options += " --no-nanny --nthreads 1 --memory-limit 0"
            dask, ready = f"worker {SCHEDULER} {options}", "Registered to"
        hide = 'for folder; do mount -t tmpfs -o ro hidden "$folder" || exit; done'
        script = f'{hide}; exec "$0" -m dask {dask}'
        command = ["unshare", "--mount", "sh", "-c", script, sys.executable, *self.hidden]
        log = self.folder / f"{host}.log"
        with log.open("w") as stream:
            process = self.spawn(host, command, cwd=self.folder, stdout=stream, stderr=stream)
        self.processes[host], deadline = process, time.monotonic() + PATIENCE
        while ready not in log.read_text():
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        for folder in self.hidden:
            assert not any(Path(f"/proc/{process.pid}/root{folder}").iterdir())

    def run(self, *arguments, status=0, at=None, action=None):
        """Run a command on the client, and `action` once `at`, a stage and a count, is reached.

        Return the number of tasks by stage, and the seconds since the action or the start.
        """
        command = [sys.executable, "-c", CLIENT, *arguments, "--no-cache", "--scheduler", SCHEDULER]
        log, tasks, since = self.folder / "client.log", Counter(), time.monotonic()
        with log.open("w") as stream:
            client = self.spawn("client", command, stdout=subprocess.PIPE, stderr=stream, text=True)
        signal.alarm(PATIENCE)
        for line in client.stdout:
            if line.startswith("task "):
                tasks[stage := line.split()[1]] += 1
                if (stage, tasks[stage]) == at:
                    action(client)
                    since = time.monotonic()
        assert client.wait() == status, log.read_text()
        signal.alarm(0)
        assert at is None or tasks[at[0]] >= at[1]
        assert status == 1 or "Traceback" not in log.read_text(), log.read_text()
        return tasks, time.monotonic() - since


def copy_photos(source, count):
    """Copy `count` photos to train/, and the next few of each of their classes to new/."""
    classes = [sorted(folder.iterdir()) for folder in sorted(source.iterdir()) if folder.is_dir()]
    classes = [photos for photos in classes if len(photos) >= PHOTOS_PER_CLASS + NEW_PER_CLASS]
    for photos in classes[: count // PHOTOS_PER_CLASS]:
        for number, photo in enumerate(photos[: PHOTOS_PER_CLASS + NEW_PER_CLASS]):
            folder = Path("train" if number < PHOTOS_PER_CLASS else "new", photo.parent.name)
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(photo, folder / photo.name)


def probabilities(model):
    return taxokern.load(model).predict_proba(sorted(Path("new").glob("*/*")))


def alone(*arguments):
    command = [sys.executable, "-m", "taxokern", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def try_all(cluster, features, trials):
    fit = ["fit", "train", "--features", features, "-o"]
    predict = ["predict", "alone.tk", "new", "--scores", "-o"]
    alone(*fit, "alone.tk")  # which also downloads the backbone
    alone(*predict, "alone.csv")
    expected = probabilities("alone.tk")

    def check(trial, seconds):
        np.testing.assert_array_equal(probabilities("cluster.tk"), expected)
        Path("cluster.tk").unlink()
        print(f"{trial}: the probabilities of one machine, after {seconds:.1f} s", flush=True)

    def cut(_):
        cluster.cut("worker2")

    def cut_client(_):
        cluster.cut("client")

    def interrupt(client):
        client.send_signal(signal.SIGINT)

    def interrupt_while_cut(client):
        cut(client)
        time.sleep(3)
        interrupt(client)

    def repair():
        cluster.processes["worker2"].kill()
        cluster.plug("worker2")
        cluster.start("worker2")

    cluster.hidden = [folder for folder in cluster.hidden if folder.is_dir()]
    for host in HOSTS[:-1]:
        cluster.start(host)
    tasks, seconds = cluster.run(*fit, "cluster.tk")
    check(f"Undisturbed, with tasks {dict(tasks)}", seconds)
    halfway = [(stage, count // 2) for stage, count in tasks.items()]
    for at in halfway if "cut" in trials else []:
        _, seconds = cluster.run(*fit, "cluster.tk", at=at, action=cut)
        check(f"A link cut halfway through the {at[0]}", seconds)
        repair()
    if "cut" in trials:
        _, seconds = cluster.run(*fit, "cluster.tk", status=1, at=halfway[0], action=cut_client)
        assert "scheduler is lost" in (cluster.folder / "client.log").read_text()
        print(f"The client's own link cut: an error after {seconds:.1f} s", flush=True)
        cluster.plug("client")
    if "ctrl-c" in trials:
        for at in halfway:
            _, seconds = cluster.run(*fit, "cluster.tk", status=130, at=at, action=interrupt)
            print(f"Ctrl-C halfway through the {at[0]}: stopped in {seconds:.1f} s", flush=True)
        action = interrupt_while_cut
        _, seconds = cluster.run(*fit, "cluster.tk", status=130, at=halfway[0], action=action)
        print(f"Ctrl-C while waiting for a cut link: stopped in {seconds:.1f} s", flush=True)
        assert not Path("cluster.tk").exists()
        cluster.plug("worker2")
        check("The same cluster afterwards", cluster.run(*fit, "cluster.tk")[1])
    cluster.run(*predict, "cluster.csv")
    assert Path("cluster.csv").read_bytes() == Path("alone.csv").read_bytes()
    print("predict on the cluster: the file of one machine")


def give_up(number, _):
    sys.exit(f"Stopped by {signal.Signals(number).name}.")  # which removes the hosts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--images", type=int, default=96)
    parser.add_argument("--features", default="dinov2")
    parser.add_argument("--only", nargs="*", choices=["cut", "ctrl-c"], default=["cut", "ctrl-c"])
    options = parser.parse_args()
    signal.signal(signal.SIGALRM, give_up)
    signal.signal(signal.SIGTERM, give_up)
    signal.signal(signal.SIGINT, give_up)  # a background job would pass on that it is ignored
    with tempfile.TemporaryDirectory() as root:
        photos, own = options.photos.resolve(), Path(root, "client")
        private = [photos, own, Path(HF_HUB_CACHE), Path(HF_HOME), FeatureCache().path.parent]
        # A folder inside another is hidden with it.
        private = [a for a in {*private} if not any(b in a.parents for b in private)]
        own.mkdir()
        os.chdir(own)
        os.environ["TAXOKERN_CACHE"] = str(own / "cache")
        copy_photos(photos, options.images)
        with Cluster(Path(root), private) as cluster:
            cluster.build()
            try_all(cluster, options.features, options.only)


if __name__ == "__main__":
    main()
