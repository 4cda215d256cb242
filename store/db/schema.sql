-- Version 1. docs/store.md describes each table.
CREATE TABLE meta (version INTEGER NOT NULL, published VARCHAR NOT NULL);

CREATE TABLE benchmarks (
    id VARCHAR NOT NULL,
    title VARCHAR NOT NULL,
    source VARCHAR NOT NULL,
    about VARCHAR NOT NULL,
    fingerprint VARCHAR
);

CREATE TABLE metrics (
    benchmark VARCHAR NOT NULL,
    position INTEGER NOT NULL,
    key VARCHAR NOT NULL,
    label VARCHAR NOT NULL,
    unit VARCHAR NOT NULL,
    direction VARCHAR NOT NULL,
    kind VARCHAR NOT NULL,
    about VARCHAR NOT NULL,
    target DOUBLE NOT NULL,
    stated VARCHAR,
    inferred BOOLEAN NOT NULL,
    only_group VARCHAR
);

CREATE TABLE results (
    benchmark VARCHAR NOT NULL,
    id VARCHAR NOT NULL,
    "group" VARCHAR NOT NULL,
    method VARCHAR NOT NULL,
    role VARCHAR NOT NULL,
    source VARCHAR NOT NULL,
    config MAP(VARCHAR, VARCHAR) NOT NULL,
    metrics MAP(VARCHAR, DOUBLE) NOT NULL,
    flags VARCHAR NOT NULL,
    details VARCHAR NOT NULL,
    deleted DOUBLE,
    import_id INTEGER
);

CREATE TABLE imports (
    id INTEGER NOT NULL,
    benchmark VARCHAR NOT NULL,
    file VARCHAR NOT NULL,
    digest VARCHAR NOT NULL
);

CREATE TABLE jobs (
    id INTEGER NOT NULL,
    title VARCHAR NOT NULL,
    state VARCHAR NOT NULL,
    request VARCHAR NOT NULL,
    launch VARCHAR NOT NULL,
    slot VARCHAR,
    outcome VARCHAR NOT NULL,
    error VARCHAR,
    created DOUBLE NOT NULL,
    started DOUBLE,
    ended DOUBLE
);
