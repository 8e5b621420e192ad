"""Tables of events, as programs, spreadsheets and people save them."""
