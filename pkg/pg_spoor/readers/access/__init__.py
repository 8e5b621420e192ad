"""Access logs of web servers, proxies and load balancers."""
