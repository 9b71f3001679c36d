"""The check that hints never hurt tries only true ones, and can fail."""

import hints
import numpy as np

from ndpipe import Launch

TEXT = """kernel void k(global int *a, int n) {
    for (int i = 0; i < n; i++)
        a[i + 1] += a[i];
}
"""


def test_a_false_promise_is_skipped_and_a_costly_hint_is_named(tmp_path, monkeypatch):
    def rounds():
        return [[Launch("k", [np.ones(41, np.int32), np.int32(40)])]]

    tried = list(hints.variants(TEXT, hints.random.Random(1), 1))
    assert [hint for hint, _, _ in tried] == ["restrict", "ivdep", "unroll"]
    assert "int *restrict a," in tried[0][2]
    costly = "ii", "", TEXT.replace("    for", "#pragma ii 9\nfor")
    monkeypatch.setattr(hints, "variants", lambda *_: [*tried[:2], costly])
    judged = hints.judge(hints.Subject("sums", TEXT, [], rounds, "icarus"), tmp_path)
    assert [(hint, verdict) for hint, _, verdict, _ in judged] == [
        ("restrict", "ok"),
        ("ii", "SLOWER"),
    ]
