import re

import crawleruseragents

from pg_spoor.demos.shop_log import BROWSERS

ANDROID = "Mozilla/5.0 (Linux; Android 9; {}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/80.0 Mobile Safari/537.36"


def kinds(db, agents):
    return dict(db.execute("SELECT * FROM spoor.agent_kinds(%s)", [list(agents)]))


def test_agents_are_told_apart(db):
    expected = dict.fromkeys(BROWSERS, "human") | {
        ANDROID.format("CUBOT_X19"): "human",
        ANDROID.format("CUBOT"): "human",
        ANDROID.format("M1") + " SogouMSE,SogouMobileBrowser/5.2": "human",
        ANDROID.format("Nexus") + " (compatible; Googlebot/2.1)": "search engine",
        "Mozilla/5.0 (compatible; ClaudeBot/1.0)": "AI crawler",
        "Feedly/1.0 (like FeedFetcher-Google)": "feed reader",
        "Pingdom.com_bot_version_1.4": "monitor",
        "curl/8.5.0": "scanner or script",
        "sqlmap/1.7": "scanner or script",
        "Mozilla/5.0 (compatible; AhrefsBot/7.0)": "other crawler",
        "NeverHeardOfBot/0.1": "other crawler",
        "Mozilla/4.0 (compatible;)": None,
        "": None,
        None: None,
    }
    assert kinds(db, expected) == expected


def test_every_example_on_the_public_list_is_a_bot(db):
    examples = {
        example
        for entry in crawleruseragents.CRAWLER_USER_AGENTS_DATA
        for example in entry["instances"]
        if re.search(entry["pattern"], example)
    }
    found = kinds(db, examples)
    assert len(found) == len(examples) > 1000
    assert [agent for agent, kind in found.items() if kind in (None, "human")] == []
