"""Snowplow's enriched events: fields between tabs, with no header and no quoting."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pg_spoor.readers.arrays import TEXT, flags
from pg_spoor.readers.records import Rejected
from pg_spoor.readers.source import in_chunks
from pg_spoor.readers.tables.rows import Cells, Found, Table

HEADER = """
app_id platform etl_tstamp collector_tstamp dvce_created_tstamp event event_id txn_id name_tracker
v_tracker v_collector v_etl user_id user_ipaddress user_fingerprint domain_userid domain_sessionidx
network_userid geo_country geo_region geo_city geo_zipcode geo_latitude geo_longitude
geo_region_name ip_isp ip_organization ip_domain ip_netspeed page_url page_title page_referrer
page_urlscheme page_urlhost page_urlport page_urlpath page_urlquery page_urlfragment refr_urlscheme
refr_urlhost refr_urlport refr_urlpath refr_urlquery refr_urlfragment refr_medium refr_source
refr_term mkt_medium mkt_source mkt_term mkt_content mkt_campaign contexts se_category se_action
se_label se_property se_value unstruct_event tr_orderid tr_affiliation tr_total tr_tax tr_shipping
tr_city tr_state tr_country ti_orderid ti_sku ti_name ti_category ti_price ti_quantity
pp_xoffset_min pp_xoffset_max pp_yoffset_min pp_yoffset_max useragent br_name br_family br_version
br_type br_renderengine br_lang br_features_pdf br_features_flash br_features_java
br_features_director br_features_quicktime br_features_realplayer br_features_windowsmedia
br_features_gears br_features_silverlight br_cookies br_colordepth br_viewwidth br_viewheight
os_name os_family os_manufacturer os_timezone dvce_type dvce_ismobile dvce_screenwidth
dvce_screenheight doc_charset doc_width doc_height tr_currency tr_total_base tr_tax_base
tr_shipping_base ti_currency ti_price_base base_currency geo_timezone mkt_clickid mkt_network
etl_tags dvce_sent_tstamp refr_domain_userid refr_device_tstamp derived_contexts domain_sessionid
derived_tstamp event_vendor event_name event_format event_version event_fingerprint true_tstamp
"""
NAMES = HEADER.split()


def fits(head: list[str]) -> bool:
    """Whether the first line is an event, which always has the collector's time."""
    fields = next(filter(None, head), "").split("\t")
    return len(fields) == len(NAMES) and bool(
        re.match(r"\d{4}-\d\d-\d\d ", fields[NAMES.index("collector_tstamp")])
    )


def _read(lines: Iterable[str]) -> Found:
    lines_read = 0
    for chunk in in_chunks(lines):
        fields = pc.split_pattern(pa.array(chunk, TEXT), "\t")
        is_whole = flags(pc.equal(pc.list_value_length(fields), len(NAMES)))
        for row in np.flatnonzero(~is_whole).tolist():
            if chunk[row].strip():
                reason = f"{len(fields[row])} fields, where Snowplow writes {len(NAMES)}"
                yield Rejected(lines_read + 1 + row, reason)
        whole = fields.filter(is_whole)
        columns = [pc.list_element(whole, place) for place in range(len(NAMES))]
        yield Cells(lines_read + 1 + np.flatnonzero(is_whole), columns)
        lines_read += len(chunk)


TABLE = Table(NAMES, _read)
