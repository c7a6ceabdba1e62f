CREATE TABLE kept (id INTEGER, t TEXT);
INSERT INTO kept VALUES (1, NULL), (2, ''), (3, 'NULL'), (4, '007');
