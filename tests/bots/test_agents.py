import re

import crawleruseragents

from pg_spoor.demos.shop_log import BROWSERS

ANDROID = "Mozilla/5.0 (Linux; Android 9; {}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/80.0 Mobile Safari/537.36"
IN_APPS = [
    ANDROID.format(f"SM-A546B Build/{build}; wv") + app
    for build, app in [
        ("AP3A.240617.008", ""),
        ("UP1A", " MetaIAB Facebook"),
        ("UP1A", " Viber/22.1"),
    ]
]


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
        **dict.fromkeys(IN_APPS, "human"),
        "GRequests/0.10": "scanner or script",
        "Custom-AsyncHttpClient": "scanner or script",
        "PostmanRuntime/7.43.0": "scanner or script",
        "Jetpack by WordPress.com": "other crawler",
        "Lynx/2.8.5rel.2 libwww-FM/2.14": None,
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
        if re.search(entry["pattern"], example) and "; wv)" not in example
    }
    found = kinds(db, examples)
    assert len(found) == len(examples) > 1000
    assert [agent for agent, kind in found.items() if kind in (None, "human")] == []
