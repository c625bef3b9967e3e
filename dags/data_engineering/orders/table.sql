CREATE TABLE IF NOT EXISTS {{ table }} (placed_at timestamptz NOT NULL, shop text NOT NULL, amount numeric NOT NULL);
