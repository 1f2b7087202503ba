import pytest

from mapqc_gate.report import drawing


@pytest.fixture
def render(tmp_path, monkeypatch):
    """Draws `page.html` of a folder that stands for the built-in templates, as a new process would."""
    monkeypatch.setattr(drawing, "resource", lambda _: tmp_path)
    monkeypatch.setattr(drawing, "_builtin_environment", drawing._builtin_environment.__wrapped__)
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    (tmp_path / "page.html").write_text("{{ '<' }}")
    return lambda overrides=None: drawing.environment(overrides).get_template("page.html").render()


def test_a_template_is_compiled_again_only_once_it_changes(render, tmp_path, monkeypatch):
    assert render() == "&lt;"
    with monkeypatch.context() as patch:
        patch.delattr("jinja2.Environment.compile")
        assert render() == "&lt;"
    (tmp_path / "page.html").write_text("new")
    assert render() == "new"


def test_a_consortiums_templates_are_not_kept(render, tmp_path):
    assert render({"page.html": "theirs"}) == "theirs"
    assert not (tmp_path / "__pycache__").exists()


def test_a_folder_that_cannot_be_written_costs_no_report(render, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr("pathlib.Path.mkdir", refuse)
    assert render() == "&lt;"
