"""Network namespaces, as hosts on links of a known rate. It takes root, iproute2, and Open MPI or MPICH."""

import os
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

# It exists only inside the namespaces, which have no other way out.
SUBNET = "10.0.0"
INTERFACE = "shaped"


def call(command):
    subprocess.run(command.split(), check=True)


@dataclass
class ShapedNetwork:
    namespaces: list[str]
    folder: Path
    ranks_per_host: int = 1

    def shape(self, bytes_per_s, host=None):
        """Sets the rate at which one host sends, or every host, headers included.

        A host that stalls for longer than the burst lasts, 16 ms at 8 MB/s, leaves the link idle. So a test
        that holds a short measurement against the rate needs a slow link.
        """
        for namespace in self.namespaces if host is None else [self.namespaces[host]]:
            rate = f"rate {8 * bytes_per_s:.0f}bit burst 128kb latency 50ms"
            call(f"tc -n {namespace} qdisc replace dev {INTERFACE} root tbf {rate}")

    def on_host(self, index):
        """What puts a command on a host, which has its own name, temporary folder and half of the cores."""
        cores = sorted(os.sched_getaffinity(0))
        half = max(1, len(cores) // 2)
        own = ",".join(map(str, cores[-half:] if index % 2 else cores[:half]))
        temporary = self.folder / str(index)
        temporary.mkdir(exist_ok=True)
        return [
            *f"ip netns exec {self.namespaces[index]} taskset -c {own} unshare --uts".split(),
            *("env", f"TMPDIR={temporary}", "sh", "-c", f'hostname host{index} && exec "$@"', "sh"),
        ]

    def launch(self, command):
        """The command line that starts `command` with its ranks on each host."""
        hosts = [f"{SUBNET}.{index + 1}" for index in range(len(self.namespaces))]
        cases = "".join(
            f'{host}) shift; exec {shlex.join(self.on_host(index))} sh -c "$*" ;;\n'
            for index, host in enumerate(hosts)
        )
        agent = self.folder / "agent"
        agent.write_text(f"#!/bin/sh\ncase $1 in\n{cases}esac\n")
        agent.chmod(0o755)
        variables, options = launcher_settings(str(agent))
        return [
            *(*self.on_host(0), "env", *variables, os.environ["MPIEXEC"], *options, "--bind-to", "none"),
            *("--host", ",".join(f"{host}:{self.ranks_per_host}" for host in hosts)),
            *("-n", str(len(hosts) * self.ranks_per_host), *command),
        ]


def launcher_settings(agent):
    """The variables and options with which mpiexec reaches other hosts through `agent`, and ranks use TCP."""
    version = subprocess.run([os.environ["MPIEXEC"], "--version"], capture_output=True, text=True).stdout
    open_mpi = ["OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,tcp", f"OMPI_MCA_btl_tcp_if_include={INTERFACE}"]
    if "Open MPI" in version:
        return open_mpi, ["--allow-run-as-root", "--prtemca", "plm_ssh_agent", agent]
    if "OpenRTE" in version:
        return open_mpi, ["--allow-run-as-root", "--mca", "plm_rsh_agent", agent]
    if "HYDRA" in version:
        tcp = ["UCX_TLS=self,tcp", f"UCX_NET_DEVICES={INTERFACE}", "FI_PROVIDER=tcp"]
        return tcp, ["-launcher", "rsh", "-launcher-exec", agent, "-iface", INTERFACE]
    pytest.skip("the shaped link is set up for the mpiexec of Open MPI and of MPICH")


def skip_unless_possible():
    if os.geteuid() != 0:
        pytest.skip("only root can make network namespaces")
    if not (shutil.which("ip") and shutil.which("tc")):
        pytest.skip("ip and tc are missing: install iproute2")


def hosts_on_a_switch(count, folder):
    """Their links are not slowed until `shape` is called."""
    skip_unless_possible()
    switch, *hosts = namespaces = [f"hpinfer-{os.getpid()}-{index}" for index in range(count + 1)]
    with ExitStack() as cleanup:
        for namespace in namespaces:
            made = subprocess.run(
                ["ip", "netns", "add", namespace], capture_output=True, text=True, check=False
            )
            if made.returncode != 0:
                pytest.skip(f"no network namespace can be made here: {made.stderr}")
            cleanup.callback(call, f"ip netns delete {namespace}")
        call(f"ip -n {switch} link add name switch up type bridge")
        for index, host in enumerate(hosts):
            call(f"ip -n {switch} link add port{index} type veth peer name {INTERFACE} netns {host}")
            call(f"ip -n {switch} link set port{index} master switch up")
            call(f"ip -n {host} address add {SUBNET}.{index + 1}/24 dev {INTERFACE}")
            call(f"ip -n {host} link set {INTERFACE} up")
            call(f"ip -n {host} link set lo up")
        yield ShapedNetwork(hosts, folder)


@pytest.fixture
def shaped_link(tmp_path_factory):
    yield from hosts_on_a_switch(2, tmp_path_factory.mktemp("link"))


@pytest.fixture
def shaped_network(tmp_path_factory):
    yield from hosts_on_a_switch(4, tmp_path_factory.mktemp("network"))
