"""Kernels that run side by side: channels, streams, autorun kernels, and how a wait ends."""

from dataclasses import replace

import numpy as np
import pytest
from model_rig import load, make_job, place_of

from ndpipe.errors import LaunchError, RunError
from ndpipe_model import Model

HEADER = """#pragma OPENCL EXTENSION cl_intel_channels : enable
#define AUTORUN __attribute__((max_global_work_dim(0))) __attribute__((autorun))
#define DEPTH(n) __attribute__((depth(n)))
"""
PLAIN = f"""{HEADER}
channel int zero[5], deep DEPTH(3), grid[2][3] DEPTH(1), ping, pong;
typedef struct {{ char tag; float3 v; long wide; }} Odd;
channel Odd odd DEPTH(1);
void put(int which, int value) {{
    if (which < 0) write_channel_intel(deep, value); // put deep
    else write_channel_intel(zero[which], value); // put zero
}}
bool offer(int which, int value) {{
    return which < 0 ? write_channel_nb_intel(deep, value)
                     : write_channel_nb_intel(zero[which], value); // offer zero
}}
int get(int which) {{
    return which < 0 ? read_channel_intel(deep) // get deep
                     : read_channel_intel(zero[which]);
}}
int try_get(int which, bool *ok) {{
    return which < 0 ? read_channel_nb_intel(deep, ok) // try deep
                     : read_channel_nb_intel(zero[which], ok);
}}
kernel void send(int which, int first, int n, int blocking) {{
    for (int i = first; i < first + n; i++)
        if (blocking) put(which, i); else while (!offer(which, i));
}}
kernel void receive(int which, global int *out, int n, int blocking) {{
    for (int i = 0, tries = 0; i < n; tries++) {{
        bool ok = true;
        out[i] = blocking ? get(which) : try_get(which, &ok);
        i += ok;
    }}
}}
kernel void offers(int which, global int *ok) {{
    for (int i = 0; i < 5; i++) ok[i] = offer(which, i + 1);
}}
kernel void tries(int which, global int2 *got, int n) {{
    for (int i = 0; i < n; i++) {{
        bool ok;
        int x = try_get(which, &ok);
        got[i % 5] = (int2)(x, ok);
    }}
}}
kernel void deal(int n) {{ for (int k = 0; n; k = (k + 1) % 5) n -= offer(k, n); }}
kernel void collect(global int *out, int n) {{
    for (int k = 2; n; k = (k + 1) % 5) {{ bool ok; out[n - 1] = try_get(k, &ok); n -= ok; }}
}}
kernel void cell(global int *out, int i, int j) {{
    write_channel_intel(grid[i][j], 10 * i + j); // the cell
    *out = read_channel_intel(grid[1][2]);
}}
kernel void odd_in(global Odd *in) {{
    for (int i = 0; i < 3; i++) write_channel_intel(odd, in[i]);
}}
kernel void odd_out(global Odd *out) {{
    for (int i = 0; i < 3; i++) out[i] = read_channel_intel(odd);
}}
kernel void items(int diverge) {{
    local int shared[4];
    int mine[2], at = get_local_id(0) + 2 * get_local_id(1);
    mine[at & 1] = shared[at] = 10 * get_global_id(1) + get_global_id(0);
    for (int i = 0; i < 2; i++) put(-1, mine[at & 1]);
    for (int i = 0; i < 2; i++)
        if (i == (at == diverge)) barrier(CLK_LOCAL_MEM_FENCE); // the barrier
    put(-1, 100 + shared[3 - at] + 1000 * mine[at & 1]);
}}
kernel void ask(void) {{ write_channel_intel(pong, read_channel_intel(ping)); }} // asks
kernel void answer(void) {{ write_channel_intel(ping, read_channel_intel(pong)); }} // answers
kernel void await(global volatile int *flag, global int *out) {{
    while (flag[0] == 0); // spins
    out[0] = flag[1];
}}
kernel void await_all(global volatile int *flag, global int *out) {{
    while (flag[0] == 0); // all spin
    out[get_global_id(0)] = flag[1];
}}
kernel void signal(global volatile int *flag, int delay) {{
    for (int i = 0; i < delay; i++) flag[1]++;
    flag[0] = 1;
}}
kernel void gate(global volatile int *flag, int limit) {{
    for (int t = 0; t != limit && flag[0] == 0; t++); // the gate
    put(-1, 7);
}}
kernel void scan(global volatile int *data, int n) {{
    int found = 0;
    for (int i = 0; i < n; i++) if (data[i]) found++;
    put(-1, found);
}}
kernel void slow(global int *count, int n) {{
    for (int i = 0; i != n; i += 2) ++*count; // the slow loop
    put(-1, *count);
}}
"""
FREE_RUNNING = f"""{HEADER}
channel int chain[7] DEPTH(1), ticks;
channel short in __attribute__((io("in"))), out __attribute__((io("out")));
channel short back __attribute__((io("back"))), noise __attribute__((io("noise")));
AUTORUN __attribute__((num_compute_units(3, 2))) kernel void stage() {{
    int id = get_compute_id(0) + 3 * get_compute_id(1) + get_compute_id(2);
    write_channel_intel(chain[id + 1], 10 * read_channel_intel(chain[id]) + id);
}}
AUTORUN kernel void timer() {{ for (int t = 0;; t++) write_channel_nb_intel(ticks, t); }}
AUTORUN kernel void sums() {{
    short total = 0;
    while (1) write_channel_intel(out, total += read_channel_intel(in));
}}
kernel void push(int x) {{ write_channel_intel(chain[0], x); }}
kernel void pop(global int *x) {{ *x = read_channel_intel(chain[6]); }}
kernel void clock(global int *t) {{ for (int i = 0; i < 2; i++) t[i] = read_channel_intel(ticks); }}
kernel void keep(global short *x, int n) {{
    for (int i = 0; i != n; i++) x[i] = read_channel_intel(back);
}}
kernel void relay(void) {{
    for (bool ok;;) if (read_channel_nb_intel(back, &ok)) write_channel_intel(chain[0], 1);
}}
kernel void babble(void) {{ while (1) write_channel_intel(noise, 1); }}
kernel void busy(global int *x) {{ while (1) x[0] = 5; }}
"""
DEEP = -1
"""The `which` that picks the channel `deep`; any other picks `zero[which]`, of depth 0."""


class Rig:
    def __init__(self, source=PLAIN, **settings):
        self.program = load(source)
        self.model = Model(self.program, subnormals=False, **settings)

    def start(self, kernel, *args, background=False, **sizes):
        args = [np.int32(arg) if isinstance(arg, int) else arg for arg in args]
        job = replace(make_job(self.program, kernel, args, **sizes), background=background)
        self.model.start([job])
        return job

    def run(self, kernel, *args, **sizes):
        return self.model.wait(self.start(kernel, *args, **sizes))

    def failure(self, kernel, *args, **sizes):
        with pytest.raises(RunError) as caught:
            self.run(kernel, *args, **sizes)
        return str(caught.value)


def ints(*shape):
    return np.zeros(shape, np.int32)


def said(message, marker, *phrases):
    """Whether the message says all the phrases about the line of PLAIN that has the marker."""
    about = [line for line in message.splitlines() if place_of(PLAIN, marker) in line]
    return any(all(phrase in line for phrase in phrases) for line in about)


@pytest.mark.parametrize("which", [DEEP, 3])
@pytest.mark.parametrize("sender_blocks", [0, 1])
@pytest.mark.parametrize("receiver_blocks", [0, 1])
def test_every_pairing_delivers_in_order(which, sender_blocks, receiver_blocks):
    rig, out = Rig(), ints(50)
    sent = rig.start("send", which, 1, 50, sender_blocks)
    rig.run("receive", which, out, 50, receiver_blocks)
    rig.model.wait(sent)
    assert out.tolist() == list(range(1, 51))


@pytest.mark.parametrize(("which", "depth"), [(DEEP, 3), (0, 0)])
def test_a_channel_holds_its_depth_between_launches(which, depth):
    rig, ok, got = Rig(), ints(5), ints(5, 2) - 1
    rig.run("offers", which, ok)
    rig.run("tries", which, got, 5)
    assert ok.tolist() == [i < depth for i in range(5)]
    assert got.tolist() == [[i + 1, 1] if i < depth else [0, 0] for i in range(5)]


def test_kernels_that_poll_in_rotation_meet():
    rig, out = Rig(), ints(60)
    rig.start("deal", 60)
    rig.run("collect", out, 60)
    assert out.tolist() == list(range(1, 61))


def test_a_run_that_depends_on_timing_is_the_same_every_time():
    def once():
        rig, times = Rig(FREE_RUNNING), ints(2)
        rig.run("clock", times)
        return times.tolist()

    first, second = once()
    assert 0 < first < second
    assert once() == [first, second]


def test_launches_of_one_kernel_queue_while_another_runs():
    rig, out = Rig(), ints(12)
    for first in (0, 4, 8):
        rig.start("send", 0, first, 4, 1)
    rig.run("receive", 0, out, 12, 1)
    assert out.tolist() == list(range(12))


def test_a_struct_arrives_whole():
    rig, sent, got = Rig(), np.arange(3 * 48, dtype=np.uint8), np.zeros(3 * 48, np.uint8)
    rig.start("odd_in", sent)
    rig.run("odd_out", got)
    assert np.array_equal(got, sent)


@pytest.mark.parametrize(("i", "j", "index"), [(2, 0, 2), (0, 5, 5), (1, -1, -1)])
def test_each_index_of_a_channel_array_is_checked(i, j, index):
    out = ints(1)
    Rig().run("cell", out, 1, 2)
    assert out[0] == 12
    message = Rig().failure("cell", out, i, j)
    assert said(message, "// the cell", f"index {index} is out of range", "'grid[2][3]'")


def test_work_items_take_turns_from_barrier_to_barrier():
    rig, out, expected = Rig(), ints(48), []
    rig.start("items", -1, size=(4, 4), local=(2, 2))
    rig.run("receive", DEEP, out, 48, 1)
    for corner in (0, 2, 20, 22):
        ids = [corner + step for step in (0, 1, 10, 11)]
        expected += np.repeat(ids, 2).tolist()
        expected += [100 + other + 1000 * own for own, other in zip(ids, ids[::-1], strict=True)]
    assert out.tolist() == expected


def test_a_barrier_in_another_iteration_diverges():
    rig = Rig()
    rig.start("receive", DEEP, ints(12), 12, 1)
    message = rig.failure("items", 2, size=(2, 2), local=(2, 2))
    assert said(message, "// the barrier", "divergence: 3 of the 4", "but work-item (0, 1)")


@pytest.mark.parametrize(("kernel", "size"), [("await", 1), ("await_all", 8)])
def test_a_spinning_kernel_sees_another_kernels_store(kernel, size):
    rig, flag, out = Rig(), ints(2), ints(size)
    spinner = rig.start(kernel, flag, out, size=size)
    rig.start("signal", flag, 30_000)
    rig.model.wait(spinner)
    assert out.tolist() == [30_000] * size


def test_a_deadlock_names_every_blocked_kernel():
    rig = Rig()
    rig.start("answer")
    rig.start("send", DEEP, 0, 4, 1, background=True)
    message = rig.failure("ask")
    read = "is waiting to read channel"
    assert said(
        message, "// asks", f"error: deadlock: kernel 'ask' {read} 'ping' (holds 0, depth 0)"
    )
    assert said(message, "// answers", f"'answer' {read} 'pong'")
    assert said(message, "// put deep", "'send' is waiting to write", "'deep' (holds 3, depth 3)")


def test_a_write_at_depth_zero_needs_a_read():
    assert said(Rig().failure("send", 4, 0, 1, 1), "// put zero", "deadlock", "'zero[4]'")


def test_a_deadlock_names_the_work_item():
    message = Rig().failure("items", -1, size=(2, 2), local=(2, 2))
    assert said(message, "// put deep", "deadlock", "in work-item (1, 0)")


def test_a_deadlock_does_not_wait_for_kernels_that_cannot_help():
    rig, count = Rig(), ints(1)
    rig.start("slow", count, 1)
    assert said(rig.failure("ask"), "// the slow loop", "'slow' is still running this loop")
    assert count[0] < 100_000


@pytest.mark.parametrize(
    ("launch", "size", "marker", "phrase"),
    [
        (("receive", DEEP, ints(1), 1, 0), 1, "// try deep", "keeps trying to read channel 'deep'"),
        (("deal", 1), 1, "// offer zero", "keeps trying to write channel 'zero["),
        (("await", ints(2), ints(1)), 1, "// spins", "spinning on a volatile load"),
        (("await_all", ints(2), ints(4)), 4, "// all spin", "spinning on a volatile load"),
    ],
)
def test_polling_in_vain_is_a_deadlock_long_before_the_limit(launch, size, marker, phrase):
    message = Rig().failure(*launch, size=size)
    assert said(message, marker, "error: deadlock: ", phrase)


def test_a_loop_that_gives_up_polling_is_no_deadlock():
    rig, out = Rig(), ints(1)
    rig.run("tries", DEEP, ints(5, 2), 10_000)
    rig.start("gate", ints(1), 10_000)
    rig.run("receive", DEEP, out, 1, 1)
    assert out[0] == 7


def test_a_wait_ends_early_if_the_others_poll_without_repeating():
    rig = Rig(max_steps=2_000_000)
    rig.start("gate", ints(1), -1, background=True)
    message = rig.failure("receive", DEEP, ints(1), 1, 1)
    assert said(message, "// get deep", "deadlock, with nothing but polling for 200,000 steps")
    assert said(message, "// the gate", "'gate' is spinning")


def test_a_busy_bystander_does_not_hide_that_the_rest_only_poll():
    rig = Rig(FREE_RUNNING, max_steps=3_000_000)
    rig.start("busy", ints(1), background=True)
    rig.start("relay", background=True)
    message = rig.failure("pop", ints(1))
    assert "deadlock, with nothing but polling" in message.splitlines()[0]
    assert "'relay' keeps trying to read channel 'back'" in message


def test_volatile_loads_that_move_through_memory_are_work():
    rig, out = Rig(max_steps=2_000_000), ints(1)
    rig.start("scan", ints(8000) + 1, 8000)
    rig.run("receive", DEEP, out, 1, 1)
    assert out[0] == 8000


def test_a_wait_for_an_endless_loop_ends_at_the_limit():
    rig = Rig(max_steps=300_000)
    rig.start("slow", ints(1), 1, background=True)
    message = rig.failure("receive", DEEP, ints(1), 1, 1)
    assert said(message, "// get deep", "no progress in 300,000 steps")
    assert said(message, "// the slow loop", "still running")
    assert "max_steps (--max-steps)" in message


def test_autorun_copies_restart_and_keep_what_is_in_flight():
    rig, out = Rig(FREE_RUNNING), ints(1)
    for x in (1, 2, 3):
        rig.run("push", x)
    for x in (1, 2, 3):
        rig.run("pop", out)
        assert out[0] == x * 10**6 + 12345
    message = rig.failure("pop", out)
    assert "'stage' (compute ID 2, 1) is waiting to read channel 'chain[5]'" in message


def test_streams_are_fed_and_drained_in_pieces():
    model, data = Rig(FREE_RUNNING).model, np.arange(300, dtype=np.int16)
    assert model.drain("out") == b""
    model.feed("in", data[:100].tobytes())
    model.feed("in", data[100:101].tobytes())
    first = model.drain("out")
    model.feed("in", data[101:].tobytes())
    assert len(first) == 202
    assert first + model.drain("out") == np.cumsum(data, dtype=np.int16).tobytes()
    with pytest.raises(LaunchError, match="elements of 2 bytes"):
        model.feed("in", b"x")
    with pytest.raises(LaunchError, match="no stream 'nowhere'"):
        model.drain("nowhere")


def test_connected_streams_reach_a_background_job():
    rig, kept = Rig(FREE_RUNNING, connect={"out": "back"}), np.zeros(4, np.int16)
    rig.start("keep", kept, -1, background=True)
    rig.model.feed("in", np.int16([1, 2, 3]).tobytes())
    rig.model.settle()
    assert kept.tolist() == [1, 3, 6, 0]


def test_a_wait_follows_a_connection_to_the_kernel_behind_it():
    rig, kept = Rig(FREE_RUNNING, connect={"out": "back"}), np.zeros(3000, np.int16)
    rig.model.feed("in", np.ones(3000, np.int16).tobytes())
    rig.run("keep", kept, 3000)
    assert kept.tolist() == list(range(1, 3001))


def test_an_unfed_stream_is_a_deadlock():
    message = Rig(FREE_RUNNING).failure("keep", np.zeros(1, np.int16), 1)
    assert "read channel 'back' (io \"back\", holds 0" in message
    assert "Feed an input stream" in message


def test_an_endless_background_job_neither_starves_nor_prolongs_a_drain():
    rig, x = Rig(FREE_RUNNING, max_steps=3_000_000, endless=True), ints(1)
    rig.start("busy", x, background=True)
    rig.model.feed("in", bytes(4000))
    assert rig.model.drain("out") == bytes(4000)
    assert x[0] == 5


def test_a_stream_that_never_goes_quiet_cannot_be_drained():
    rig = Rig(FREE_RUNNING, max_steps=300_000)
    rig.start("babble", background=True)
    with pytest.raises(RunError, match="stream 'noise' is still flowing after 300,000 steps"):
        rig.model.drain("noise")
