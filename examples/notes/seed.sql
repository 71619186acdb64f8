-- 10,000 notes, ten by each of 1,000 authors.
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 10000)
INSERT INTO notes (author, text) SELECT 'author-' || (n % 1000), 'note ' || n FROM numbers;
