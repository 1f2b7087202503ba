from hypothesis import example, given
from hypothesis import strategies as st

from mapqc_gate.api.batch import as_key, by_embedding, name_jobs


def key_of(*manifests):
    return name_jobs(dict.fromkeys(manifests))[0].key


@given(st.text(st.characters(codec="utf-8", exclude_characters="/"), max_size=120), st.booleans())
@example("..", False)
@example("", False)
@example("Index.HTML", False)
@example("result.json", False)
@example("a" * 69 + ".b", False)
@example("a.md.", False)
@example("\N{MATHEMATICAL BOLD CAPITAL A}", False)
def test_any_name_gives_a_visible_folder_that_reads_back(name, shared):
    folder = key_of(*(f"{top}/{name}.mapqc.yaml" for top in (["a", "b"] if shared else ["a"])))
    assert 0 < len(folder.encode()) <= 255
    assert not folder.startswith(".")
    assert not set(folder) & set('"*:<>?|\\/\r\n\0')
    assert max(folder) <= "\uffff"
    assert folder.lower() not in ("index.html", "summary.md", "result.json")
    assert as_key(folder) == folder


def test_ordinary_names_are_kept_and_others_stay_apart():
    for name in ("lab-a", "Müller_2026.v2", "肺"):
        assert key_of(f"x/{name}.mapqc.yaml") == name
    marked = key_of("lab a.mapqc.yaml")
    others = {key_of(f"{name}.mapqc.yaml") for name in ("lab_a", "lab:a", marked)}
    assert len({marked, *others}) == 4


def test_no_two_embeddings_share_a_folder():
    jobs = by_embedding(name_jobs(dict.fromkeys(["a.h5ad", "a.b.h5ad"])), ["b.c", "c", "C", "..", "html"])
    assert len({job.key.casefold() for job in jobs}) == 10
    assert all(as_key(job.key) == job.key for job in jobs)
