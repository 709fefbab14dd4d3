from types import SimpleNamespace

import pytest

from taxokern import _memory

GB = 10**9


@pytest.mark.parametrize(
    ("own", "limits", "expected"),
    [
        ("0::/", {"memory.max": 2 * GB}, 2 * GB),
        ("0::/", {"memory.max": "max"}, 64 * GB),
        ("0::/job/step", {"job/memory.max": 4 * GB, "job/step/memory.max": "max"}, 4 * GB),
        ("0::/job/step", {"job/memory.max": 4 * GB, "job/step/memory.max": GB}, GB),
        ("0::/job", {"other/memory.max": GB}, 64 * GB),
        ("5:cpu:/a\n4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": 3 * GB}, 3 * GB),
        # Docker mounts the container's own group as the root.
        ("4:memory:/docker/1f", {"memory/memory.limit_in_bytes": 3 * GB}, 3 * GB),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, 64 * GB),
        (None, {}, 64 * GB),
    ],
)
def test_the_default_budget_is_half_of_the_lowest_limit(
    tmp_path, monkeypatch, own, limits, expected
):
    for name, content in ({"own": own} if own else {}).items() | limits.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(_memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(_memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(_memory.psutil, "virtual_memory", lambda: SimpleNamespace(total=64 * GB))
    assert _memory.budget_bytes(None) == expected // 2
    assert _memory.budget_bytes("100GB") == 100 * GB
