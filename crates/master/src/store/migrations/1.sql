-- Format 1. Every `body` is JSON, so that a later release can add a field with a default.
CREATE TABLE singles (name TEXT PRIMARY KEY, body TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE nodes (id INTEGER PRIMARY KEY, body TEXT NOT NULL);

-- Requests, options, scripts and environments, each stored once however many jobs have it.
CREATE TABLE parts (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL);
CREATE TABLE jobs (id INTEGER PRIMARY KEY, body TEXT NOT NULL, progress TEXT NOT NULL);
CREATE TABLE runs (id INTEGER PRIMARY KEY, body TEXT NOT NULL);

-- The latest submits, so that one which is sent again makes no second job.
CREATE TABLE tokens (job INTEGER PRIMARY KEY, token INTEGER NOT NULL);

CREATE TABLE accounting (
    id INTEGER PRIMARY KEY,
    job INTEGER NOT NULL,
    name TEXT NOT NULL,
    owner TEXT NOT NULL,
    started INTEGER NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX accounting_by_job ON accounting (job);

CREATE TABLE decisions (id INTEGER PRIMARY KEY, body TEXT NOT NULL);
