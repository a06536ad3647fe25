"""The typed methods, and the asynchronous client."""

import asyncio
import contextlib

import pytest
from servers import SECRET, Server

from fanline import AsyncFanline, Fanline, FanlineError, mint_token

TOKEN = mint_token(SECRET, "root", scope="admin")


@pytest.fixture
def server(tmp_path):
    server = Server(tmp_path)
    yield server
    server.kill()


@pytest.fixture
def admin(server):
    with Fanline(f"http://{server.address}", TOKEN) as admin:
        yield admin


def each(field, items):
    return [item[field] for item in items]


def test_a_follow_tells_whether_it_waits(admin):
    ana, bo = admin.as_user("ana"), admin.as_user("bo")
    bo.call("PATCH /v1/me", {"locked": True})
    assert (ana.follow("bo"), bo.follow("ana")) == ("requested", "following")
    ana.unfollow("bo")
    assert (ana.user("bo")["requested"], ana.user("bo")["followed_by"]) == (False, True)


def test_posts_reactions_and_threads(admin):
    ana, bo = admin.as_user("ana"), admin.as_user("bo")
    root = ana.post({"text": "root"})["post_id"]
    reply = bo.post({"text": "reply", "reply_to": root})["post_id"]
    last = ana.post({"text": "last", "reply_to": reply})["post_id"]
    bo.like(root)
    bo.repost(root)
    assert each("id", ana.likers(root)) == each("id", ana.reposters(root)) == ["bo"]
    bo.unlike(root)
    bo.undo_repost(root)
    assert [ana.get_post(root)[count] for count in ["like_count", "repost_count"]] == [0, 0]
    assert ana.edit_post(root, {"text": "first"})["text"] == "first"
    assert ana.thread_page(last, limit=1)["root"]["text"] == "first"
    assert each("text", ana.thread(root)) == ["reply", "last"]
    assert each("text", ana.user_page("ana", replies=False)["items"]) == ["first"]
    bo.delete_post(reply)
    assert [it.get("unavailable") for it in ana.ancestors(last)] == [True, None]
    assert admin.stored_post(reply)["deleted"]
    assert not admin.stored_user("bo")["suspended"]


def test_channels(admin):
    ana = admin.as_user("ana")
    assert admin.set_channel("club", {"access": "restricted"})["access"] == "restricted"
    admin.add_member("club", "ana")
    ana.follow_channel("club")
    ana.post({"text": "hi", "channels": ["club"]})
    assert each("text", admin.channel_page("club")["items"]) == ["hi"]
    assert (each("id", ana.members("club")), each("id", ana.followed_channels())) == (
        ["ana"],
        ["club"],
    )
    ana.unfollow_channel("club")
    admin.remove_member("club", "ana")
    assert [ana.channel("club")[flag] for flag in ["following", "member"]] == [False, False]


@pytest.mark.parametrize("collection", [list, tuple, iter, dict.fromkeys])
def test_any_collection_is_a_list_of_values(admin, collection):
    ids = [admin.post({"text": kind, "kind": kind})["post_id"] for kind in ["run", "swim", "ride"]]
    assert each("text", admin.posts(collection(ids[:2]))) == ["run", "swim"]
    assert each("id", admin.users(collection(["a,b", "c"]))) == ["a,b", "c"]
    walk = admin.items("GET /v1/feed/home", kind=collection(["run", "ride"]), limit=1)
    assert each("text", walk) == ["ride", "run"]


def test_the_asynchronous_client_calls_at_once_walks_and_resumes_its_stream(server):
    async def use(admin):
        ana, bo = admin.as_user("ana"), admin.as_user("bo")
        assert await ana.follow("bo") == "following"
        await asyncio.gather(*(bo.post({"text": str(n)}) for n in range(60)))
        assert sorted([int(it["text"]) async for it in ana.home()]) == list(range(60))
        with pytest.raises(FanlineError) as refusal:
            await ana.follow("ana")
        assert refusal.value.code == "self_follow"

        page = await ana.home_page(limit=1)
        async with contextlib.aclosing(ana.stream(since_id=page["newest_id"])) as stream:
            for text in ["before the crash", "after it"]:
                # The post is made while the stream waits, so the stream must not hold the loop.
                event, post = await asyncio.gather(anext(stream), bo.post({"text": text}))
                assert event["id"] == post["post_id"]
                await asyncio.to_thread(server.restart)

    async def run():
        async with asyncio.timeout(60), AsyncFanline(f"http://{server.address}", TOKEN) as admin:
            await use(admin)

    asyncio.run(run())
