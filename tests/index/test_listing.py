"""Whatever uv resolves, compat lists, downloads and installs. Each setting is tried beside uv."""

import json
from contextlib import ExitStack
from datetime import date, timedelta
from pathlib import Path

import pytest
import trustme

from compat.bump import moves
from compat.errors import CompatError, InputError, UnavailableError
from compat.index.listing import Index
from compat.index.sources import Sources
from compat.index.uv import CompileRequest
from compat.matrix.loading import load
from compat.sweep import plan
from compat.trials.search import versions_between
from compat.wheels.library import History
from tests.support.local_index import LocalIndex, write_wheel

LOGIN = "me:hunter2"
DAYS = {"1.0": "2024-01-01", "1.1": "2024-02-01", "2.0": "2024-03-01"}


class Mirror:
    """Sets up the user's indexes. Each public method after `serve` is one setting."""

    def __init__(self, index, monkeypatch, stack):
        self.index, self.set, self.stack = index, monkeypatch.setenv, stack
        self.publish(index)

    def publish(self, server):
        for version, day in DAYS.items():
            server.add("lib", version, day, source="f = 1" if version == "1.0" else "")
        server.add("transformers", "4.0", "2024-06-01")

    def serve(self, certificate=None):
        server = LocalIndex(self.index.folder)
        return self.stack.enter_context(server.use_tls(certificate) if certificate else server)

    def _with_login(self, login=LOGIN):
        return self.index.url.replace("://", f"://{login}@")

    def _lock(self):
        self.index.login, self.index.files_at = LOGIN, self.index.origin

    def _self_signed(self):
        authority = trustme.CA()
        server = self.serve(authority.issue_cert("127.0.0.1"))
        self.publish(server)
        self.set("PIP_INDEX_URL", server.url)
        return server, authority

    def _extra_index(self, *versions):
        extra = self.serve()
        for version in versions:
            extra.add("lib", version)
        return extra

    def extra_index_answers_403(self):
        extra = self._extra_index()
        extra.absent = 403
        self.set("PIP_EXTRA_INDEX_URL", extra.url)

    def trusted_host(self):
        server, _ = self._self_signed()
        self.set("PIP_TRUSTED_HOST", f"127.0.0.1:{server.server_port}")

    def login_in_address(self):
        self._lock()
        self.set("PIP_INDEX_URL", self._with_login())

    def login_in_variables(self):
        self._lock()
        self.set("UV_DEFAULT_INDEX", f"my-corp={self.index.url}")
        self.set("UV_INDEX_MY_CORP_USERNAME", "me")
        self.set("UV_INDEX_MY_CORP_PASSWORD", "hunter2")

    def exclude_newer(self):
        self.index.add("lib", "3.0", "2024-05-01")
        self.set("UV_EXCLUDE_NEWER", "2024-04-01")
        self.set("UV_CONFIG_FILE", "uv.toml")
        Path("uv.toml").write_text("exclude-newer-package = { transformers = false }")

    def requires_python(self):
        self.index.add("lib", "3.0", python=">=3.99")

    def ignored_status(self):
        extra = self._extra_index()
        extra.absent = 403
        Path("uv.toml").write_text(f"[[index]]\nurl = '{extra.url}'\nignore-error-codes = [403]")

    def insecure_host(self):
        self._self_signed()
        self.set("UV_INSECURE_HOST", "127.0.0.1")

    def certificate_file(self):
        _, authority = self._self_signed()
        authority.cert_pem.write_to_path("ca.pem")
        trustme.CA().cert_pem.write_to_path("other.pem")
        self.set("SSL_CERT_FILE", str(Path("ca.pem").absolute()))
        self.set("REQUESTS_CA_BUNDLE", "other.pem")  # which uv does not read

    def netrc(self):
        self._lock()
        Path("netrc").write_text("machine 127.0.0.1 login me password hunter2")
        self.set("NETRC", "netrc")

    def saved_login(self):
        self._lock()
        self.set("UV_CREDENTIALS_DIR", str(Path("logins").absolute()))
        command = ["auth", "login", self.index.url, "--username", "me", "--password", "hunter2"]
        Sources().uv.run(command)

    def keyring(self):
        self._lock()
        Path("keyring").write_text("#!/bin/sh\necho hunter2")
        Path("keyring").chmod(0o755)
        self.set("PATH", str(Path.cwd()), prepend=":")
        self.set("UV_KEYRING_PROVIDER", "subprocess")
        self.set("PIP_INDEX_URL", self._with_login("me"))

    def explicit_index(self):
        Path("pyproject.toml").write_text(
            "[project]\nname = 'app'\nversion = '1'\ndependencies = ['lib']\n"
            f"[[tool.uv.index]]\nname = 'x'\nurl = '{self._extra_index('3.0').url}'\n"
            "explicit = true\n[tool.uv.sources]\nlib = { index = 'x' }"
        )

    def first_index(self):
        self.set("UV_INDEX", self.index.url)
        self.set("UV_DEFAULT_INDEX", self._extra_index("3.0").url)

    def best_match_in_a_file(self):
        self.set("UV_INDEX", self._extra_index("1.0").url)
        Path("uv.toml").write_text("index-strategy = 'unsafe-best-match'")

    def best_match_in_a_variable(self):
        self.set("UV_INDEX", self._extra_index("1.0").url)
        self.set("UV_INDEX_STRATEGY", "unsafe-best-match")

    def flat_index(self):
        self.index.add("lib", "3.0").unlink()
        Path("uv.toml").write_text("[[index]]\nurl = './wheels'\nformat = 'flat'")

    def exclude_newer_for_a_package(self):
        self.index.add("lib", "3.0", "2024-05-01")
        Path("uv.toml").write_text("exclude-newer-package = { lib = '2024-04-01' }")

    def exclude_newer_as_a_span(self):
        self.index.add("lib", "3.0", str(date.today() - timedelta(days=2)))
        Path("uv.toml").write_text("exclude-newer = '1 week'")

    def html_only(self):
        self.index.html = True
        self.index.add("lib", "3.0", python=">=3.99")  # which only the wheel itself says

    def redirect(self):
        front = self.serve()
        front.moved_to = self.index
        self.set("PIP_INDEX_URL", front.url)

    def other_platform(self):
        self.index.add("lib", "3.0", tag="py3-none-linux_s390x")

    def yanked(self):
        self.index.add("lib", "3.0", yanked=True)

    def upper_bound_on_python(self):
        self.index.projects["lib"][-1]["requires-python"] = "<3"

    def constraint(self):
        self.index.add("lib", "3.0", python=">=3")
        Path("limits.txt").write_text("lib<3")
        self.set("UV_CONSTRAINT", "limits.txt")


SETTINGS = [name for name in vars(Mirror) if name[0] != "_" and name not in ("publish", "serve")]
WITHOUT_DATES = ("flat_index", "html_only")


@pytest.fixture
def mirror(index, monkeypatch):
    with ExitStack() as stack:
        yield Mirror(index, monkeypatch, stack)


def matrix_of(packages):
    Path("compat.toml").write_text(f"[packages]\n{packages}")
    return load(None)


def picked(packages, say=print):
    return [found.pins["lib"] for found in plan.combinations_of(matrix_of(packages), say)]


def bumped(packages, say=print):
    matrix = matrix_of(packages)
    return [move.new for move in moves.available(matrix, plan.index_of(matrix), (), say, pre=False)]


def uvs_choice():
    try:
        return [Sources().uv.compile(CompileRequest(["lib"]))["lib"]]
    except CompatError:
        return []


@pytest.mark.slow
@pytest.mark.parametrize("setting", SETTINGS)
def test_compat_picks_and_downloads_what_uv_resolves(mirror, setting):
    getattr(mirror, setting)()
    assert picked("lib = 'latest'") == uvs_choice() == ["2.0"]
    assert picked("lib = '>=1'") == ["1.0", "1.1", "2.0"]
    assert bumped("lib = '1.0'") == ["2.0"]
    if setting not in WITHOUT_DATES:
        assert picked("transformers = '4.0'\nlib = 'contemporary'") == ["2.0"]
    assert versions_between("1.0", "2.0", "lib", Index(Sources())) == ["1.0", "1.1", "2.0"]
    assert History("lib").fetch(["1.0", "2.0"]) == {}  # as `scan` and `explain` download


@pytest.mark.parametrize("setting", SETTINGS[:6])
def test_a_bisection_installs_from_the_index_and_shows_no_password(mirror, setting, compat):
    getattr(mirror, setting)()
    ends = ["--good", "1.0", "--bad", "2.0", "--json"]
    result = compat("bisect", "lib", *ends, "--", "python", "-c", "from lib import f")
    assert json.loads(result.stdout)["first_bad"] == "1.1"
    logs = "".join(path.read_text() for path in Path().rglob("*.log"))
    assert "hunter2" not in result.stdout + result.stderr + logs
    assert "Warning" not in result.stderr


def test_requires_python_is_judged_for_the_environments_python(mirror):
    mirror.index.add("lib", "3.0", python=">=3.9.2")
    mirror.index.add("lib", "4.0", python=">=3.14")
    for python, newest in {"3.8": "2.0", "3.9.1": "2.0", "3.9": "3.0", "3.14": "4.0"}.items():
        install = f"\n[install]\npython = '{python}'"
        assert picked(f"lib = 'latest'{install}") == bumped(f"lib = '1.0'{install}") == [newest]


def test_what_is_passed_over_is_said(mirror, compat):
    mirror.requires_python()
    mirror.index.add("lib", "2.0.1", python=">=3.99")
    sentence = "Passed over lib 2.0.1, 3.0: needs Python 3.99 or later."
    said = []
    bumped("lib = '1.0'", said.append)
    assert said == [sentence]
    matrix_of("lib = ['latest', '>=1']")
    assert compat("plan").stderr.count(sentence) == 1


def test_an_axis_with_nothing_installable_is_no_empty_success(mirror):
    mirror.requires_python()
    assert picked("lib = ['1.0', '>=3']") == ["1.0"]
    with pytest.raises(UnavailableError, match="no release that matches can be installed"):
        picked("lib = '>=3'")


def test_a_release_whose_dependencies_conflict_is_left_for_the_sweep_to_report(mirror):
    mirror.index.add("lib", "3.0", requires=["transformers>9"])
    assert picked("lib = 'latest'") == ["3.0"]


def test_find_links_have_no_dates_for_exclude_newer_to_judge(mirror):
    write_wheel(Path("links"), "lib", "3.0")
    mirror.set("UV_FIND_LINKS", "links")
    mirror.set("UV_EXCLUDE_NEWER", "2024-01-15")
    assert picked("lib = 'latest'") == uvs_choice() == ["3.0"]


def test_a_refusal_by_the_first_index_ends_the_search_as_it_does_for_uv(mirror):
    private = mirror.serve()
    private.login = LOGIN
    mirror.set("UV_INDEX", private.url)
    assert uvs_choice() == []
    with pytest.raises(UnavailableError, match="HTTP 401"):
        picked("lib = 'latest'")


@pytest.mark.parametrize("setting", ["login_in_address", "login_in_variables", "saved_login"])
@pytest.mark.parametrize("way", ["link", "redirect"])
def test_a_login_is_not_sent_to_another_server(mirror, setting, way):
    getattr(mirror, setting)()
    other = mirror.serve()
    if way == "link":
        mirror.index.files_at = other.origin
    else:
        mirror.publish(other)
        mirror.index.moved_to = other
    assert History("lib").fetch(["2.0"]) == {}
    assert other.requests
    assert other.logins == []


def test_trust_in_one_host_does_not_follow_a_redirect(mirror):

    front, _ = mirror._self_signed()
    front.moved_to = mirror.serve(trustme.CA().issue_cert("127.0.0.1"))
    mirror.set("PIP_TRUSTED_HOST", f"127.0.0.1:{front.server_port}")
    with pytest.raises(UnavailableError, match="SSLError"):
        picked("lib = 'latest'")
    assert front.requests


def test_a_rejected_setting_is_shown_without_its_password(mirror):
    mirror.set("UV_DEFAULT_INDEX", f"http://{LOGIN}@127.0.0.1:port/simple")
    with pytest.raises(InputError, match="uv rejects") as caught:
        picked("lib = 'latest'")
    assert "hunter2" not in str(caught.value)
