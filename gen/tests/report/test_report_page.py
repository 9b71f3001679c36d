"""report.html, as a browser shows it."""

import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from itertools import groupby

import numpy as np
import pytest
from browser import MISSING, chromium, find_chromium
from kernel_rig import EXAMPLES

import ndpipe
from ndpipe.report.page import read_sources, render

RESOURCES = ("luts", "flip_flops", "block_rams", "dsps")
NO_AREA = {"format": 1, "target": "ecp5", "total": dict.fromkeys(RESOURCES, 0), "parts": []}
ATTACK = "</style></script><img src=x onerror=alert(1)>\"'&amp;{{ 7 * 7 }}"
MAIN, HEADER = "a\"'<img onerror=alert(1)>&lt;.cl", "<b>é'.h"
FILES = {
    MAIN: f"""\
#include "{HEADER}"
#pragma OPENCL EXTENSION cl_altera_channels : enable
// {ATTACK} <!-- `
channel int link __attribute__((depth(4)));
__constant char text[] = "</td></table><script>alert(1)</script>";

__attribute__((reqd_work_group_size(16, 1, 1)))
__kernel void items(__global const int *restrict in, __global int *restrict out, int n) {{
\t__local int values[16];
    int x = get_local_id(0), line = in[get_global_id(0)];
    values[x] = line;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = line + values[15 - x] + values[line & 15] + peek(in, n);
}}

__kernel void line(__global int *a, int n) {{
    for (int i = 0; i < n; i++) for (int j = 0; j < n; j++)
        write_channel_altera(link, i + j);
}}

__kernel void $größe(__global int *a, int n) {{
    for (int i = 0, p = 1; i < n * n; i++)
        a[i] = p = twice(p) * read_channel_altera(link);
}}
""",
    HEADER: f"""\
int peek(__global const int *p, int n) {{ // {ATTACK}
    int best = 0;
    for (int i = 0; i < n; i++)
        best ^= p[(best + i) & 63];
    return best;
}}
""",
    "library.cl": "int twice(int x) {\n    return x * x + 1; // café\n}\n",
}


def write_sources(folder):
    for name, text in FILES.items():
        (folder / name).write_text(text, "latin-1" if name == "library.cl" else "utf-8")


@pytest.fixture(scope="module")
def browser():
    if not (program := find_chromium()):
        (pytest.fail if "NDPIPE_CHROMIUM" in os.environ else pytest.skip)(MISSING)
    with chromium(program) as browser:
        yield browser


@contextmanager
def opened(browser, path, **options):
    """Whatever else a test asks, the page must be silent and must fetch nothing."""
    with browser.new_page(**options) as page:
        heard, requests = [], []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: heard.append(what))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        yield page
        assert heard == []
        assert len(requests) == 1, requests


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    write_sources(folder)
    return folder


@pytest.fixture(scope="module")
def design(folder):
    design = ndpipe.build(folder / MAIN, ["--library", folder / "library.cl"])
    design.write(folder)
    return design


@pytest.fixture
def page(browser, design, folder):
    with opened(browser, folder / "report.html") as page:
        yield page


def without_area(source, folder, options=()):
    """A page that needs no hardware, for designs whose hardware would take long."""
    design = ndpipe.build(source, options)
    sources = read_sources(design._compiled.program)
    path = folder / "report.html"
    path.write_text(render(design.report, NO_AREA, design.manifest, sources), "utf-8")
    return path


def cells(page, rows):
    script = "rows => rows.map(row => [...row.children].map(cell => cell.textContent.trim()))"
    return page.eval_on_selector_all(rows, script)


def table(page, id):
    [headings] = cells(page, f"#{id} thead tr")
    return [dict(zip(headings, row, strict=True)) for row in cells(page, f"#{id} tbody tr")]


def assert_shows(page, id, entries, columns):
    """`columns` gives the key of an entry for each heading. With no entries there is no table."""
    rows = table(page, id) if page.locator(f"#{id} tbody").count() else []
    shown = [[row[heading] for heading in columns] for row in rows]
    values = [[entry.get(key) for key in columns.values()] for entry in entries]
    assert shown == [
        [f"{value:,}" if isinstance(value, int) else value or "" for value in row] for row in values
    ]


def number(text):
    return int(text.replace(",", "") or 0)


def assert_sound(page):
    """Every link has one target, and in a diagram no boxes meet and no text leaves its box."""
    ids = Counter(page.eval_on_selector_all("[id]", "all => all.map(each => '#' + each.id)"))
    links = page.eval_on_selector_all("a", "all => all.map(each => each.getAttribute('href'))")
    assert max(ids.values()) == 1
    assert set(links) <= set(ids)
    faults = """svg => {
        const faults = [], links = [...svg.querySelectorAll('a')];
        const boxes = links.map(link => link.querySelector('.face').getBBox());
        const meet = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width
            && a.y < b.y + b.height && b.y < a.y + a.height;
        links.forEach((link, n) => {
            const box = boxes[n], texts = [...link.querySelectorAll('text')].map(t => t.getBBox());
            if (boxes.slice(0, n).some(other => meet(box, other))
                || texts.some(text => text.x + text.width > box.x + box.width)
                || (link.querySelector('.number') && meet(texts[0], texts[1])))
                faults.push(link.textContent);
        });
        return faults;
    }"""
    for diagram in page.locator("#diagram figure svg").all():
        assert diagram.evaluate(faults) == []


def boxes(page, id, kind):
    return page.locator(f"#{id} a.{kind} title").all_text_contents()


def test_names_and_source_stay_text(page):
    assert page.locator("script, img, td b:not(.why b)").count() == 0
    assert page.title().startswith(MAIN)
    assert page.locator("h1").text_content() == MAIN
    shown = {
        listing.locator(".file").text_content(): listing.locator(".code").all_text_contents()
        for listing in page.locator(".listing").all()
    }
    # The library is saved as Latin-1, so its accent is not UTF-8.
    saved = FILES | {"library.cl": FILES["library.cl"].replace("é", "\ufffd")}
    assert shown == {name: text.splitlines() for name, text in saved.items()}
    assert page.locator("#summary h3 code").all_text_contents() == ["items", "line", "$größe"]


def test_any_string_of_the_data_stays_text(browser, design, tmp_path):
    """Some of these cannot be hostile today, and the page does not count on that."""
    prose = ("name", "reason", "why", "through", "operation", "change", "effect", "owner", "type")

    def spoiled(data):
        def spoil(entry):
            return entry | {key: entry[key] + ATTACK for key in (*prose, "channel") if key in entry}

        return json.loads(json.dumps(data), object_hook=spoil)

    data = map(spoiled, (design.report, design.area, design.manifest))
    (tmp_path / "report.html").write_text(render(*data, {"caf\udce9.cl": ["\0\u202e"]}), "utf-8")
    with opened(browser, tmp_path / "report.html") as page:
        assert page.locator("script, img").count() == 0
        assert page.locator("h1").text_content() == "caf\ufffd.cl"
        assert page.locator("#L1 .code").text_content() == "\ufffd\ufffd"
        assert table(page, "channels")[0]["Channel"] == "link" + ATTACK


def test_the_figures_are_the_reports(page, design):
    for n, kernel in enumerate(design.report["kernels"].values()):
        facts = dict(cells(page, f"#k{n} dl div"))
        assert number(facts["Pipeline depth"]) == kernel["depth"]
        if kernel["kind"] == "ndrange":
            assert number(facts["Work-items in flight"]) == kernel["work_items_in_flight"]
            assert number(facts["Groups in flight"]) == kernel["groups_in_flight"]
        columns = {"II": "ii", "Alone": "recurrence", "Slots": "slots", "RAM bits": "ram_bits"}
        assert_shows(page, f"k{n}-loops", kernel["loops"], columns)
        columns = {"Bits": "width_bits", "Depth": "depth", "Block RAMs": "block_rams"}
        assert_shows(page, f"k{n}-barriers", kernel["barriers"], columns)
        columns = {key.title(): key for key in ("bytes", "banks", "replicas", "copies")}
        assert_shows(page, f"k{n}-memories", kernel["memories"], columns)
        columns = {key.title(): key for key in ("space", "bytes", "pattern", "master")}
        distinct = {repr(each | {"step": 0}): each for each in kernel["accesses"]}
        assert_shows(page, f"k{n}-accesses", list(distinct.values()), columns)
        chains = page.locator(f"#k{n}-loops .chain li").all_text_contents()
        steps = [step for loop in kernel["loops"] for step, _ in groupby(loop["chain"])]
        for text, step in zip(chains, steps, strict=True):
            assert step["operation"] in text and text.endswith(str(step["line"]))
        effects = page.locator(f"#k{n} .effect").all_text_contents()
        assert effects == [advice["effect"].replace("`", "") for advice in kernel["advice"]]
    assert "line 32 bits" in table(page, "k0-barriers")[0]["Live in each entry"]
    assert_shows(page, "channels", design.report["channels"], {"Depth": "depth", "Bytes": "bytes"})


def test_the_area_by_line_adds_up(page, design):
    total = [design.area["total"][key] for key in RESOURCES]
    assert [number(value) for _, value in cells(page, "#totals div")] == total
    for rows in (".listing :is(tbody, tfoot)", "#area-kinds tbody", "#area-owners tbody"):
        shown = [list(map(number, row[-4:])) for row in cells(page, f"{rows} tr")]
        assert np.sum(shown, axis=0).tolist() == total
    parts = [part for part in design.area["parts"] if part["line"] == 12]
    [barrier] = cells(page, "#L12")
    assert number(barrier[-4]) == sum(part["luts"] for part in parts) > 0


def test_links_land_on_their_lines(page):
    assert_sound(page)
    written = {
        "#k0-diagram a.barrier": "barrier(",
        "#k0-diagram a.memory": "__local int values",
        "#k0-diagram a.loop": "for (int i = 0; i < n; i++)",
        "#k0-loops th a": "for (int i = 0; i < n; i++)",
        "#system a.channel": "channel int link",
        "#k2-loops .chain a:has-text('library.cl')": "x * x",
    }
    for link, text in written.items():
        page.locator(link).first.click()
        assert text in page.locator(":target .code").text_content()
        row, header = (page.locator(each).bounding_box() for each in (":target", "header"))
        assert header["height"] <= row["y"] <= page.viewport_size["height"] - row["height"]
    page.click("#L12 .notes a.barrier")
    assert page.locator("#k0-barriers :target th").text_content() == "line 12"


def test_loops_on_one_line_are_drawn_nested(page):
    outer, inner = (each.bounding_box() for each in page.locator("#k1-diagram .loop .frame").all())
    write = page.locator("#k1-diagram a.step").bounding_box()
    for around, inside in ((outer, inner), (inner, write)):
        assert around["y"] < inside["y"]
        assert inside["y"] + inside["height"] < around["y"] + around["height"]


def test_the_keyboard_reaches_the_diagram_and_follows_it(page):
    page.focus("nav a[href='#diagram']")
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert "void items" in page.locator(":target .code").text_content()


def test_it_fits_a_phone_and_follows_the_colour_scheme(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.is_visible("#L12 .notes a.barrier")
    lightness = "key => +getComputedStyle(document.body)[key].match(/\\d+/)[0]"
    for scheme, sign in (("light", 1), ("dark", -1)):
        page.emulate_media(color_scheme=scheme)
        paper, ink = (page.evaluate(lightness, key) for key in ("backgroundColor", "color"))
        assert sign * (paper - ink) > 150


def test_the_bytes_do_not_depend_on_the_folder_or_the_process(design, folder, tmp_path):
    write_sources(tmp_path)
    command = [sys.executable, "-m", "ndpipe", "build", MAIN, "--library", "library.cl", "-o", "."]
    subprocess.run(command, cwd=tmp_path, env={**os.environ, "PYTHONHASHSEED": "7"}, check=True)
    assert (tmp_path / "report.html").read_bytes() == (folder / "report.html").read_bytes()


def test_a_profile_is_shown_as_measured(browser, design, tmp_path):
    data, out = np.arange(64, dtype=np.int32), np.zeros(64, np.int32)
    profile = design.run(
        ndpipe.Launch("items", [data, out, 3], global_size=(64,), local_size=(16,)),
        ndpipe.Launch("line", [data.copy(), 4]),
        ndpipe.Launch("$größe", [data.copy(), 4]),
        engine="icarus",
        profile=True,
    ).profile
    sources = read_sources(design._compiled.program)
    text = render(design.report, design.area, design.manifest, sources, profile)
    (tmp_path / "report.html").write_text(text, "utf-8")
    with opened(browser, tmp_path / "report.html") as page:
        assert_sound(page)
        verdict = page.locator("#bottleneck").text_content()
        assert f"{profile['cycles']:,} cycles" in verdict
        assert profile["bottleneck"]["sentence"].replace("`", "") in verdict
        lines = profile["kernels"]["items"]["lines"]
        columns = {"Requests": "requests", "Stall cycles": "stall_cycles", "Cache hits": "hits"}
        assert_shows(page, "k0-measured", lines, columns)
        busy = max(each["occupancy"] for each in lines if each["line"] == 10)
        assert page.locator("#L10 .busy").text_content() == f"{busy:.0%}"
        assert_shows(page, "measured-bus", profile["masters"], {"Bytes moved": "bytes_moved"})
        assert_shows(page, "measured-channels", profile["channels"], {"Most fill": "most_fill"})
        bars = page.locator("#timeline rect title").all_text_contents()
        spans = profile["timeline"]["launches"] + profile["timeline"]["groups"]
        assert Counter(bar.split("cycles ")[1] for bar in bars) == Counter(
            f"{span['start']:,} to {span['end']:,}" for span in spans
        )


def test_a_diagram_grows_with_the_source_and_not_with_the_hardware(browser, tmp_path):
    (tmp_path / "large.cl").write_text(f"""
        __attribute__((reqd_work_group_size(512, 1, 1), num_simd_work_items(512)))
        __kernel void wide(__global uchar *{"long_name_" * 9}) {{
            {"long_name_" * 9}[get_global_id(0)] = 1;
        }}
        __attribute__((num_compute_units(4)))
        __kernel void unrolled(__global const int *restrict a, __global int *restrict b) {{
            int sum = 0;
            #pragma unroll
            for (int k = 0; k < 64; k++) sum += a[get_global_id(0) * (k + 2) ^ 977];
            b[get_global_id(0)] = sum;
        }}""")
    with opened(browser, without_area(tmp_path / "large.cl", tmp_path)) as page:
        assert_sound(page)
        assert "512 lanes" in boxes(page, "k0-diagram", "kernel")[0]
        assert "4 compute units" in boxes(page, "k1-diagram", "kernel")[0]
        load, _store = boxes(page, "k1-diagram", "step")
        assert load.startswith("64 \N{MULTIPLICATION SIGN} load a")


def test_a_chain_of_copies_is_one_stack(browser, tmp_path):
    with opened(browser, without_area(EXAMPLES / "systolic.cl", tmp_path)) as page:
        assert_sound(page)
        assert "8 compute units" in boxes(page, "system", "kernel")[1]
        first, between, last = boxes(page, "system", "channel")
        assert "chain[0]" in first and "6 more" in between and "chain[8]" in last
        assert len(table(page, "channels")) == 9


def test_a_barrier_with_no_hardware_is_named_below_the_diagram(browser, tmp_path):
    with opened(browser, without_area(EXAMPLES / "matmul.cl", tmp_path)) as page:
        assert_sound(page)
        assert len(boxes(page, "k0-diagram", "barrier")) == 1
        page.click("#k0-diagram .key a")
        assert "barrier(" in page.locator(":target .code").text_content()


def test_a_spilled_array_shows_the_scratch_area(browser, tmp_path):
    options = ["--private-memory=global"]
    scratch = ndpipe.build(EXAMPLES / "scratch.cl", options).manifest["kernels"]["scratch"]
    with opened(browser, without_area(EXAMPLES / "scratch.cl", tmp_path, options)) as page:
        assert_sound(page)
        facts = dict(cells(page, "#k0 dl div"))
        assert number(facts["Scratch bytes"]) == scratch["scratch"]["bytes"]
        assert table(page, "k0-scratch")[0]["Variable"] == "table"


def test_a_line_whose_text_is_unknown_still_has_its_notes(browser, tmp_path):
    """Two headers share a name, and `#line` names a file that does not exist."""
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "same.h").write_text(f"void {name}(__global int *p) {{ *p = 1; }}\n")
    (tmp_path / "k.cl").write_text(
        '#include "a/same.h"\n#include "b/same.h"\n#line 70 "/no/such/generator.y"\n'
        "__kernel void k(__global int *p, __global int *q) { a(p); b(q); }\n"
    )
    path = without_area(tmp_path / "k.cl", tmp_path)
    with opened(browser, path) as page:
        assert_sound(page)
        assert page.locator(".file").all_text_contents() == ["k.cl", "generator.y", "same.h"]
        assert page.locator("tr:has(.unread):has(.notes a) th").all_text_contents() == ["70", "1"]
