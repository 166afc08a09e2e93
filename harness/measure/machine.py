"""Describe the machine of a run, and measure how busy other processes keep it."""

import os
import platform
import time

from harness.engines import host
from harness.packages.cache import digest
from harness.results.plan import Machine

_ARM_NAMES = ("CPU implementer", "CPU variant", "CPU part")


def describe() -> Machine:
    cpu = host.cpu_info()
    flags = cpu.get("flags", "").split()
    # An Arm CPU gives only the numbers of its maker and its design.
    names = _ARM_NAMES if _ARM_NAMES[0] in cpu else ("vendor_id", "cpu family", "model")
    cpu_id = "-".join(cpu.get(name, "") for name in names)
    model = cpu.get("model name") or f"{platform.machine()} {cpu_id}"
    governor = host.read_text("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")
    return {
        # A hash: it shows whether two runs had the same machine, without naming it.
        "id": digest(host.read_text("/etc/machine-id"), platform.node()),
        "cpu": model,
        "cpu_id": cpu_id,
        "cores": len(host.cpus()),
        "avx2": "avx2" in flags,
        "memory_bytes": host.memory_bytes("MemTotal"),
        "kernel": platform.release(),
        "virtual": "hypervisor" in flags,
        "emulated": is_emulated(cpu, platform.machine()),
        "cpu_quota": host.cpu_quota(),
        "governor": governor.strip() or None,
    }


def is_emulated(cpu: dict[str, str], machine: str = "x86_64") -> bool:
    """QEMU's translator and Rosetta name themselves, and user-mode QEMU shows the real CPU."""
    names = cpu.get("model name", "") + cpu.get("vendor_id", "")
    is_other_cpu = ("vendor_id" if machine == "aarch64" else _ARM_NAMES[0]) in cpu
    return "TCG" in names or "VirtualApple" in names or is_other_cpu


def busy_share(seconds: float = 0.25) -> float:
    """Sleep, and return the share of our CPUs that others used or the hypervisor withheld."""

    def idle_ticks() -> int:
        ours = {f"cpu{number}" for number in host.cpus()}
        rows = (line.split() for line in host.read_text("/proc/stat").splitlines())
        return sum(int(row[4]) + int(row[5]) for row in rows if row[0] in ours)

    before, start = idle_ticks(), time.monotonic()
    time.sleep(seconds)
    available = (time.monotonic() - start) * os.sysconf("SC_CLK_TCK") * len(host.cpus())
    return round(min(1.0, max(0.0, 1 - (idle_ticks() - before) / available)), 2)
