"""Properties of all the text that the front end reads for itself, on generated inputs."""

import contextlib
import math
import re
import struct

import pytest
from frontend_rig import all_instructions, optimise
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from ndpipe import aoc, tools
from ndpipe.errors import Error, Location, OptionError
from ndpipe.frontend import formats, llvm, load
from ndpipe.frontend.builtins import Builtin, demangle
from ndpipe.frontend.diagnostics import read_clang
from ndpipe.frontend.dialect import PRELUDE_NAME
from ndpipe.frontend.rewriting import preprocess
from ndpipe.frontend.rewriting.channels import ChannelSyntax
from ndpipe.frontend.rewriting.pragmas import LoopPragmas
from ndpipe.frontend.rewriting.tokens import Token, lay_out
from ndpipe.options import BuildOptions, parse_options, split_options
from ndpipe.passes.program import prepare_program

QUICK = settings(
    max_examples=200,
    deadline=None,
    derandomize=True,
    database=None,
    report_multiple_bugs=False,
    phases=[Phase.generate, Phase.shrink],
    suppress_health_check=list(HealthCheck),
)
# Shrinking a failure would start a program thousands of times.
WITH_LLVM = settings(QUICK, max_examples=10, phases=[Phase.generate])


def among(text):
    return st.sampled_from(text.split())


# The dialect

PLAIN = among("int x y c 1 2.5f + ++ - -> . = * & < << ; , ( ) [ ] { } for if struct \"a;\" 'c'")
DIALECT = among(
    "channel channel read_channel_intel write_channel_nb_intel read_channel_nb_altera io "
    '__attribute__ typedef const while do case : "id"'
) | st.builds(
    "#pragma {} {}".format,
    among("ivdep ii II unroll loop_coalesce nofusion once"),
    st.lists(among("safelen array ( ) 4 a , ;"), max_size=5).map("".join),
)
PHRASES = st.sampled_from(
    [
        "channel int c ;",
        'channel int d [ 2 ] __attribute__ ( ( io ( "id" ) ) ) ;',
        "read_channel_intel ( c )",
        "write_channel_intel ( d [ 1 ] , x )",
    ]
).map(str.split)


def placed(words):
    return [Token(word, Location("k.cl", line, 1)) for line, word in enumerate(words, 1)]


def rewritten(tokens):
    return LoopPragmas().rewrite(ChannelSyntax().rewrite(tokens))


@QUICK
@given(st.lists(PLAIN, max_size=30))
def test_code_without_the_dialect_is_left_as_it_is(words):
    assert rewritten(placed(words)) == placed(words)


@QUICK
@given(st.lists(PHRASES, max_size=5), st.data())
def test_damaged_dialect_is_rewritten_or_refused_at_one_of_its_lines(phrases, data):
    words = [word for phrase in phrases for word in phrase]
    edit = st.tuples(st.integers(0, 40), st.integers(0, 2), st.lists(PLAIN | DIALECT, max_size=3))
    for at, removed, added in data.draw(st.lists(edit, max_size=4)):
        words[at : at + removed] = added
    try:
        text = lay_out(rewritten(placed(words)))
    except Error as error:
        assert 1 <= int(re.match(r"k.cl:(\d+):1: error: ", str(error))[1]) <= len(words)
    else:
        assert not re.search(r"#pragma (ivdep|ii|II|loop_coalesce|nofusion)\b", text)


@WITH_LLVM
@given(
    st.lists(
        st.tuples(PLAIN, among("k.cl é\\.h"), st.integers(1, 3), st.integers(1, 9)), min_size=20
    )
)
def test_clang_finds_each_token_where_it_was_laid_out(drawn):
    tokens = [Token("int", Location(PRELUDE_NAME, 1, 1))]
    tokens += [Token(text, Location(*place)) for text, *place in drawn]
    text = lay_out(tokens)
    dump = tools.run("clang", *preprocess.DUMP_FLAGS, "-x", "c", "-", input=text).stderr
    assert preprocess.read_tokens(dump, "", "") == tokens


# What would be taken for the dialect, for a message of clang's or for IR, were it not quoted.
BAITS = [
    "channel int d;",
    "read_channel_intel(c)",
    "#pragma ivdep",
    "__attribute__((depth(3)))",
    "k.cl:1:1: error: no",
    "'\t\tLoc=<k.cl:1:1>",
    "'\t [StartOfLine]",
    ", !llvm.loop !1",
    ", !dbg !1",
    "line: 2000000000",
    "addrspacecast (ptr addrspace(4) null to ptr)",
    "@llvm.fabs.f32(",
    "__ndpipe_handle_",
    " poison",
    "é\u2028\x0c",
]
BAIT = st.lists(st.sampled_from(BAITS), max_size=4).map("".join)
GAPS = st.one_of(
    st.sampled_from(["\n", "\r\n", "\t", "\\\n "]),
    BAIT.map("/* {}\n */".format),
    BAIT.map("// {} \\\n and on\n".format),
)
PROGRAM = """channel int c __attribute__ ( ( depth ( 5 ) ) ) ; constant char text [ ] = TEXT ;
    kernel void k ( global int * p ) { PRAGMA for ( int i = 0 ; i < * p ; i ++ )
    SEND ( c , text [ i ] ) ; }"""


@WITH_LLVM
@given(st.permutations(BAITS).map("".join), st.data())
def test_comments_strings_and_continuations_change_nothing(tmp_path_factory, bait, data):
    spelled = {
        "TEXT": f'"{bait}"',
        "PRAGMA": "\n#pragma ivdep \\\n safelen(/* 3 */ 7)\n#pragma nounroll\n",
        "SEND": "write_chan\\\nnel_intel",
    }
    text, lines = "", {}
    for word in PROGRAM.split():
        lines.setdefault(word, text.count("\n") + 1)
        text += spelled.get(word, word) + data.draw(st.just(" ") | GAPS)
    source = tmp_path_factory.mktemp("dialect") / "k.cl"
    source.write_bytes(text.encode())
    program = load(source, BuildOptions())
    assert program.warnings == ()
    ((name, channel),) = program.channels.items()
    assert (name, channel.depth, channel.location.line) == ("c", 5, lines["c"])
    module = prepare_program(program, pytest.fail)
    stored = getattr(module.variables["text"].initializer, "elements", ())
    assert bytes(each.bits for each in stored).rstrip(b"\0") == bait.encode()
    code = all_instructions(module)
    (loop,) = (each.loop for each in code if each.loop)
    assert (loop.location.line, loop.properties["ndpipe.ivdep"]) == (lines["for"], 7)
    (send,) = (each for each in code if "send" in each.callee)
    assert send.location.line == lines["SEND"]


@QUICK
@given(st.lists(BAIT | among(r"k.cl :0:0: :7:1: error: note: warning: [-Wx] '") | st.just("\n")))
def test_whatever_clang_says_can_be_read(words):
    text = " ".join(words).replace("l :", "l:")
    assert all(str(diagnostic) for diagnostic in read_clang(text)[0])


# LLVM IR. Each value is written in the plainest way, and read as LLVM itself prints it.

SCALARS = st.one_of(
    st.sampled_from([1, 7, 8, 32, 64, 65, 128]).map(llvm.IntType),
    st.sampled_from([16, 32, 64]).map(llvm.FloatType),
)
TYPES = st.recursive(
    SCALARS
    | st.sampled_from(llvm.Space).map(llvm.PointerType)
    | st.builds(llvm.VectorType, SCALARS, st.integers(1, 4))
    | st.builds(llvm.ArrayType, st.just(llvm.IntType(8)), st.integers(0, 12)),
    lambda inner: (
        st.builds(llvm.ArrayType, inner, st.integers(0, 3))
        | st.builds(llvm.StructType, st.lists(inner, max_size=3).map(tuple), st.booleans())
    ),
    max_leaves=5,
)
NAMES = st.text(
    st.characters(min_codepoint=1, codec="utf-8") | among('" \\ ; , ) = ! % @'), min_size=1
)


def members(type):
    return type.fields if isinstance(type, llvm.StructType) else [type.element] * type.count


def bracketed(type, parts):
    opening, closing = {llvm.VectorType: "<>", llvm.ArrayType: "[]"}.get(type.__class__, "{}")
    text = f"{opening} {parts} {closing}"
    return f"<{text}>" if getattr(type, "packed", False) else text


def type_text(type):
    match type:
        case llvm.IntType(bits):
            return f"i{bits}"
        case llvm.FloatType(bits):
            return {16: "half", 32: "float", 64: "double"}[bits]
        case llvm.PointerType(space):
            return f"ptr addrspace({space.value})"
        case llvm.StructType(fields):
            return bracketed(type, ", ".join(map(type_text, fields)))
        case _:
            return bracketed(type, f"{type.count} x {type_text(type.element)}")


def constant(draw, type):
    """Its text, and the bits of each scalar in it."""
    if isinstance(type, llvm.PointerType):
        return f"{type_text(type)} null", [0]
    if not isinstance(type, llvm.IntType | llvm.FloatType):
        parts = [constant(draw, member) for member in members(type)]
        text = bracketed(type, ", ".join(text for text, _ in parts))
        return f"{type_text(type)} {text}", [bits for _, scalars in parts for bits in scalars]
    patterns = st.integers(0, (1 << type.bits) - 1)
    if isinstance(type, llvm.FloatType):
        code = {16: "e", 32: "f", 64: "d"}[type.bits]
        floats = st.floats(width=type.bits) | st.integers(-99, 99).map(lambda n: n / 4)
        packed = floats.map(lambda x: int.from_bytes(struct.pack(f">{code}", x)))
        patterns |= packed | packed.map(lambda bits: bits | 1)  # infinity becomes a signalling NaN
    bits, name = draw(patterns), type_text(type)
    return f"{name} bitcast (i{type.bits} {bits} to {name})", [bits]


def scalars_of(value):
    if isinstance(value, llvm.Aggregate):
        assert [element.type for element in value.elements] == list(members(value.type))
        return [bits for element in value.elements for bits in scalars_of(element)]
    if isinstance(value.type, llvm.IntType | llvm.FloatType | llvm.PointerType):
        return [getattr(value, "bits", 0)]
    return [bits for member in members(value.type) for bits in scalars_of(llvm.Zero(member))]


def quoted(name):
    return '"' + "".join(f"\\{byte:02X}" for byte in name.encode()) + '"'


@WITH_LLVM
@given(st.dictionaries(NAMES, TYPES, min_size=8, max_size=12), st.data())
def test_constants_come_back_with_their_names_types_and_bits(types, data):
    values = {name: constant(data.draw, type) for name, type in types.items()}
    text = "\n".join(f"@{quoted(name)} = constant {text}" for name, (text, _) in values.items())
    variables = optimise(text, "verify").variables
    assert {name: variable.type for name, variable in variables.items()} == types
    for name, (_, scalars) in values.items():
        assert scalars_of(variables[name].initializer) == scalars


@settings(WITH_LLVM, max_examples=25)
@given(
    st.lists(NAMES, min_size=5, max_size=5, unique=True), NAMES, st.integers(-(2**31), 2**31 - 1)
)
def test_names_and_metadata_come_back(names, note, number):
    function, parameter, label, result, struct_name = map(quoted, names)
    text = f"""%{struct_name} = type {{ i32 }}
        define i32 @{function}(ptr %{parameter}) !notes !0 {{
            br label %{label}
        {label}:
            %{result} = load %{struct_name}, ptr %{parameter}
            switch i32 0, label %{label} [ i32 1, label %{label} ], !llvm.loop !1
        }}
        !0 = !{{!{quoted(note)}, i32 {number}}}
        !1 = distinct !{{!1, !0}}"""
    read = optimise(text, "verify").functions[names[0]]
    load, switch = read.blocks[1].instructions
    assert (read.blocks[1].label, switch.labels) == (names[2], (names[2],) * 2)
    assert (load.name, load.operands[0].name) == (names[3], names[1])
    assert load.type == llvm.StructType((llvm.IntType(32),))
    assert read.metadata == {"notes": (note, number)}
    assert switch.loop.properties == {note: number}


@QUICK
@given(st.text("fg", min_size=1), st.lists(among("P Dv4_ U3AS1 K f j Dh v S_ S0_ 2ab 9a x")))
def test_a_mangled_name_gives_its_own_name_or_itself(name, codes):
    mangled = f"_Z{len(name)}{name}{''.join(codes)}"
    assert demangle(mangled).name == name or demangle(mangled) == Builtin(mangled, ())


# printf


@st.composite
def conversions(draw):
    letter, count = draw(among("d i o u x X f e G a c s p")), 1
    lengths = ["", "l"] if letter in "feGa" else [""] if letter in "csp" else ["", "hh", "h", "l"]
    if letter not in "csp":
        count = draw(st.sampled_from([1, 2, 3, 4, 8, 16]))
    length = draw(st.sampled_from(lengths + ["hl"] * (count > 1)))
    flags, width = draw(st.text("-+ #0", max_size=3)), draw(st.integers(0, 4095))
    precision = draw(st.none() | st.integers(0, 4095))
    parts = [width or "", "" if precision is None else f".{precision}", f"v{count}" * (count > 1)]
    spelling = f"%{flags}{''.join(map(str, parts))}{length}{letter}"
    return formats.Conversion(spelling, flags, width, precision, count, length, letter)


@QUICK
@given(st.lists(st.tuples(st.binary(max_size=6), conversions()), max_size=4))
def test_a_format_gives_back_its_text_and_conversions(pairs):
    format = b"".join(text.replace(b"%", b"%%") + c.spelling.encode() for text, c in pairs)
    assert formats.conversions(format) == [conversion for _, conversion in pairs]
    plain = (piece for piece in formats.parse(format) if isinstance(piece, bytes))
    assert b"".join(plain) == b"".join(text for text, _ in pairs)
    assert formats.record_bytes(format) % formats.NUMBER_BYTES == 0


@QUICK
@given(st.lists(among("% % %v . * 0 4 99999999999 h l L z d f s n - é") | st.just("\n")))
def test_any_format_is_read_whole_or_refused(words):
    format = "".join(words).encode()
    with contextlib.suppress(formats.FormatError):
        again = (
            piece.replace(b"%", b"%%") if isinstance(piece, bytes) else piece.spelling.encode()
            for piece in formats.parse(format)
        )
        assert b"".join(again) == format


# Build options

FLAGS = among(
    "--top --kernel --bus-bits --address-bits --private-memory --groups-in-flight --bank --cache "
    "--library --clock --max-operations --max-array-bytes --subnormals -D -I -cl-mad-enable -w"
) | st.sampled_from([f"-{name}" for name in aoc.FLAGS])
VALUES = st.one_of(
    among("0 64 k.a=1 k.a= .=2 auto -1 ² ٣ 1e-320s 5ns x.aoclib"),
    st.just("9" * 5000),
    st.text(max_size=4),
)
WORDS = st.lists(FLAGS | VALUES | st.builds("{}={}".format, FLAGS, VALUES), max_size=4)


def outcome(words):
    try:
        return parse_options(words)
    except OptionError:
        return None


@QUICK
@given(WORDS)
def test_splitting_loses_no_word_and_agrees_with_parsing(words):
    try:
        build, others = split_options(words)
    except OptionError:
        assert outcome(words) is None
        return
    assert sorted(build + others) == sorted(words)
    assert outcome(build) is not None
    assert outcome(words) == (None if others else outcome(build))


@QUICK
@given(among("--top --bus-bits --bank --cache --max-operations -fmax --seed -board"), VALUES)
def test_a_value_may_follow_an_equals_sign_or_a_space(flag, value):
    assert outcome([f"{flag}={value}"]) == outcome([flag, value])


@QUICK
@given(st.floats(1.001, 999))
def test_every_unit_gives_the_same_clock(megahertz):
    spellings = (
        f"{megahertz}",
        f"{megahertz * 1e3}kHz",
        f"{1e3 / megahertz}ns",
        f"{1e-6 / megahertz}s",
    )
    for spelling in spellings:
        assert math.isclose(parse_options(["--clock", spelling]).clock, megahertz, rel_tol=1e-5)


@QUICK
@given(among("-clock --clock -fmax"), VALUES.filter(bool))
def test_a_clock_is_in_range_or_refused(flag, value):
    with contextlib.suppress(OptionError):
        assert 1 <= parse_options([flag, value]).clock <= 1000


@pytest.mark.parametrize("word", ["-Dx=\0", "-I\0", "--library=\0", "--library=\0.xml", "-D\ud800"])
def test_a_word_that_no_program_can_be_given_is_refused(word, load_text):
    with pytest.raises(Error):
        load_text("kernel void k() {}", word)
