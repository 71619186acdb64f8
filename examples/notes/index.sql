-- Copy this to migrations/002_index.sql and run the benchmark again.
CREATE INDEX notes_by_author ON notes (author);
