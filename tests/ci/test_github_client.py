import pytest
from fake_github import REPOSITORY, TOKEN

from mapqc_gate.github import publishing
from mapqc_gate.github.publishing import ApiError, Client, Forbidden, RateLimited, Unavailable


@pytest.fixture
def api(github, waits, monkeypatch):
    monkeypatch.setattr(publishing, "time", lambda: 1000)
    github.pulls[7] = {"number": 7}
    return Client(github.url, REPOSITORY, TOKEN)


@pytest.mark.parametrize(
    ("status", "headers", "message", "expected"),
    [
        (429, {"retry-after": 17}, "", [17, 17]),
        (403, {"retry-after": 3}, "", [3, 3]),
        (403, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": 1030}, "", [31, 31]),
        (403, {}, "You have exceeded a secondary rate limit.", [60, 120]),
        (429, {}, "", [60, 120]),
        (500, {}, "", [1, 2]),
        (502, {}, "", [1, 2]),
        (None, {}, "", [1, 2]),
    ],
)
def test_waits_as_told_and_tries_again(api, github, waits, status, headers, message, expected):
    github.fail("GET", status, headers, times=2, message=message)
    assert api.get("pulls/7") == {"number": 7}
    assert waits == expected


@pytest.mark.parametrize(
    ("status", "headers", "error", "requests"),
    [
        (403, {}, Forbidden, 1),
        (422, {}, ApiError, 1),
        (403, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": 4000}, RateLimited, 1),
        (429, {"retry-after": 1}, RateLimited, 4),
        (500, {}, Unavailable, 4),
    ],
)
def test_gives_up_without_showing_the_token(api, github, status, headers, error, requests):
    github.fail("GET", status, headers, times=9, message=f"You sent {TOKEN}")
    with pytest.raises(error, match=r"You sent \*\*\*"):
        api.get("pulls/7")
    assert len(github.requests) == requests


@pytest.mark.parametrize(("count", "pages"), [(0, 1), (100, 1), (101, 2), (250, 3)])
def test_reads_every_page(api, github, count, pages):
    for number in range(count):
        github.add_comment(str(number), "someone")
    assert [comment["body"] for comment in api.items("issues/7/comments")] == list(map(str, range(count)))
    assert len(github.requests) == pages


def test_the_token_goes_to_no_other_origin(api, github):
    for _ in range(101):
        github.add_comment("text", "someone")
    with type(github)() as other:
        github.link_origin = other.url
        with pytest.raises(ApiError, match="another host"):
            list(api.items("issues/7/comments"))
        assert other.requests == []
        github.fail("GET", 302, {"Location": f"{other.url}/repos/{REPOSITORY}/pulls/7"})
        with pytest.raises(ApiError, match="401"):
            api.get("pulls/7")


def test_writes_are_a_second_apart(api, waits):
    for _ in range(3):
        api.write("POST", "issues/7/comments", {"body": "text"})
    assert waits == [1, 1]
