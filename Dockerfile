ARG BASE=postgres:17-bookworm

FROM python:3.12-slim AS bundle
COPY . /source
RUN pip install --no-cache-dir /source && spoor bundle sql /pg_spoor.sql

FROM ${BASE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        "postgresql-plpython3-$PG_MAJOR" "postgresql-$PG_MAJOR-cron" python3-numba python3-numpy python3-scipy \
    && rm -rf /var/lib/apt/lists/*
COPY --from=bundle /pg_spoor.sql /docker-entrypoint-initdb.d/10_pg_spoor.sql
COPY docker/enable_pg_cron.sh /docker-entrypoint-initdb.d/20_pg_cron.sh
