-- Version 2: a metric may name its companion.
ALTER TABLE metrics ADD COLUMN companion VARCHAR DEFAULT '';
UPDATE metrics SET companion = 'acc_forget' WHERE key = 'avg_score';
