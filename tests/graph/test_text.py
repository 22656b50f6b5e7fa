import codecs

import pytest

from devspec import graph
from devspec.graph import GraphError

LOOSE = """# device: "/gpu:0" in a comment
node: <name: 'a\\'' op: "}" device: '@'>;
node [{device: "@"}, {device:"@",}]
node { input: ["/gpu:0", 'x'] input: [] 17: 0x1F extra { device: "/gpu:0" } f: - inf g: 1e-5
  attr { value { list { s: ["@", '@'] } } key: "allowed" "_devices" }
  attr { key: "other" value { s: "/gpu:0 # \0" } }
  [type.googleapis.com/a.B] { device: "/gpu:0" } [ an.extension ]: 1 }
library{function{node_def{device:"@"}}}  # no last newline"""


def test_everything_but_the_devices_stays():
    output = graph.rewrite_bytes(LOOSE.replace("@", "/gpu:0").encode(), graph.canonical)
    assert output == LOOSE.replace("@", "/device:GPU:0").encode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_byte_order_mark_and_crlf_stay(encoding, tmp_path):
    def saved(device):
        return ("\ufeff# é\n" + LOOSE).replace("@", device).replace("\n", "\r\n").encode(encoding)

    graph.rewrite(saved("/gpu:0"), tmp_path / "out", graph.canonical)
    expected = saved("/device:GPU:0")
    assert (
        graph.rewrite_bytes(saved("/gpu:0"), graph.canonical) == (tmp_path / "out").read_bytes() == expected
    )


def test_lone_cr_ends_a_comment_only_in_a_file_without_lf():
    assert graph.count_devices(b"# a\rnode { device: 'gp' # 'b'\r 'u' }") == {"gpu": 1}
    assert graph.count_devices(b"# a\rnode { device: 'gpu' }\n") == {}


def test_cut_utf16():
    with pytest.raises(GraphError, match="byte 2: "):
        graph.count_devices(codecs.BOM_UTF16_LE + b"n")


@pytest.mark.parametrize(
    ("written", "name"),
    [
        (r'"\057gpu\x3a0"', "/gpu:0"),
        ("'/gp' # why\n \"u:0\"", "/gpu:0"),
        (r'"/job:\u00e9\303\251\U0001F600\ud83d\ude00\t\?"', "/job:éé\U0001f600\U0001f600\t?"),
    ],
)
def test_escapes_and_adjacent_strings(written, name):
    data = f"node {{ device: {written} }}".encode()
    assert graph.count_devices(data) == {name: 1}
    assert graph.rewrite_bytes(data, str) == data


def test_comment_between_adjacent_strings_stays():
    output = graph.rewrite_bytes(b"node { device: '/gp' # it's\n \"u:0\" }", graph.canonical)
    assert output == b"node { device: '/device:GPU:0' # it's\n \"\" }"


def test_what_is_written_is_escaped():
    output = graph.rewrite_bytes(
        rb"""node { device: "/job:\x22'\\\n\xc3\xa9/gpu:0" }""", graph.clear("device_type")
    )
    assert output == rb"""node { device: "/job:\"\'\\\012\303\251" }"""


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("node {", "ends inside the message that opens on line 2"),
        ("node { >", "expected a field name, found '>'"),
        ("}", "expected a field name"),
        ("\0", "expected a field name"),
        ('node { name: "a\n" }', "no closing quote"),
        ('node { name: "a\\', "no closing quote"),
        ("node { device: 3 }", "expected a quoted string"),
        ('node: "a"', "expected '{'"),
        ("version 3", "expected ':' or '{'"),
        ("version:", "expected a value, found the end of the file"),
        ("version: [1 2]", "expected ',' or ']'"),
        ("[a.b {}", "expected ']'"),
        (r'node { device: "\q" }', r"\q is not a valid escape"),
        (r'node { device: "\777" }', r"\777 is not a valid escape"),
        ("a {" * 101, "limit of 100 levels"),
    ],
)
def test_fault_is_named_by_its_line(text, problem):
    with pytest.raises(GraphError) as caught:
        graph.count_devices(f"node {{}}\n{text}".encode())
    assert problem in str(caught.value)
    assert caught.value.line == 2


def test_hundred_levels_are_allowed():
    assert graph.count_devices(b"node {" + b"a {" * 99 + b"}" * 100) == {}


@pytest.mark.parametrize(("text", "excerpt"), [("€" * 9, "€" * 6), ("€€\n€", "€€"), ("€\udce2", "€\ufffd")])
def test_excerpt_ends_between_characters(text, excerpt):
    with pytest.raises(GraphError) as caught:
        graph.count_devices(b"node { " + text.encode("utf-8", "surrogateescape"), format="graphdef-text")
    assert str(caught.value) == f"line 1: expected a field name, found {excerpt!r}"
