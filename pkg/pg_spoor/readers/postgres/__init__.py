"""PostgreSQL's logs, in each form that the server and its hosts write them."""
