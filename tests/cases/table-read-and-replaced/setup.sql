CREATE TABLE kept (n INTEGER, t TEXT);
INSERT INTO kept VALUES (1, 'it''s a'), (2, 'it''s b'), (2.5, 'it''s c'), (3, 'its'), (4, 'it''s');
