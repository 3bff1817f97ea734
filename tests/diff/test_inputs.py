"""`--inputs` reads the same prompts however the file was saved, and says what is wrong with one."""

from pathlib import Path

import pytest

from compat.diff.inputs import read_inputs
from compat.errors import InputError


def read(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_inputs(Path(name))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\n\n \n"])
@pytest.mark.parametrize(
    "lines",
    [
        [" Caf\u00e9 ", "a\u2028b"],
        ['{"text": " Caf\u00e9 "}', '{"Text": "a\u2028b", "image": null}'],
    ],
)
def test_the_way_a_file_was_saved_does_not_change_its_prompts(lines, end, encoding):
    samples = read("prompts", (end.join(lines) + end).encode(encoding))
    assert [sample.text for sample in samples] == [" Caf\u00e9 ", "a\u2028b"]


def test_a_prompt_in_a_txt_file_may_look_like_json():
    assert read("prompts.txt", '{"text": "a"}')[0].text == '{"text": "a"}'


def test_a_pictures_path_starts_from_the_files_folder():
    Path("set").mkdir()
    Path("set/cat.png").touch()
    [sample] = read("set/inputs.jsonl", '{"image": "cat.png"}')
    assert sample.image == str(Path("set/cat.png").absolute())


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("\n \n", "has no inputs"),
        ('{"text": "a"}\n' * 201, "the limit is 200"),
        ('{"text": "a"}\n\n{"text": ', "line 3: not valid JSON"),
        ('["a", "b"]', "must be an object"),
        ("{}", "needs one of text, messages"),
        ('{"txt": "a"}', 'did you mean "text"'),
        ('{"text": 3}', '"text" must be a string'),
        ('{"text": "\\ud800"}', "not valid JSON"),
        ('{"text": "a", "messages": []}', "keep one"),
        ('{"messages": ["hi"]}', 'objects with "role" and "content"'),
        ('{"messages": [{"role": "user", "content": [{"url": "a.png"}]}]}', "cannot link"),
        ('{"audio": "absent.wav"}', "absent.wav is none"),
        ("[" * 100_000, "not valid JSON"),
        (b"\x89PNG\r\n\x1a\n\x00\xff", "inputs.jsonl"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_with_its_line(content, words):
    with pytest.raises(InputError) as raised:
        read("inputs.jsonl", content)
    assert words in str(raised.value)
