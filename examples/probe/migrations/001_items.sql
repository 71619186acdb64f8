CREATE TABLE items (
    id INTEGER PRIMARY KEY,
    label TEXT
);
