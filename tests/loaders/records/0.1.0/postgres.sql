CREATE TABLE public._podyard_loads (
    table_name text NOT NULL,
    record json NOT NULL
);
CREATE TABLE public.things (
    id bigint,
    day date,
    _source text,
    _load_id text
);
INSERT INTO public._podyard_loads VALUES ('things', '{"format":1,"loads":[{"id":"1a2de96a4767e538d59","at":"2027-01-04T02:45:44+00:00","task":null,"run":null,"options":"44136fa355b3678a","entries":[{"key":"exports/a.csv","digest":"98ee0643806d9925921d59c95c69b894d8a3afab38b967714aedb30bfe6b3cc8","stamp":null,"rows":1},{"key":"exports/a (1).csv","digest":"98ee0643806d9925921d59c95c69b894d8a3afab38b967714aedb30bfe6b3cc8","stamp":null,"rows":1}]},{"id":"1a2de96a4b33305f0bd","at":"2027-01-04T02:45:44+00:00","task":null,"run":null,"options":"c1cbc36c98637dfd","entries":[{"key":"exports/b.csv","digest":"31e74ad80ea288dfb0875e744cdeff04bf4903d8d36ad61856465b30ed4e8b5a","stamp":null,"rows":2}]}],"oid":16385,"untyped":false}');
INSERT INTO public.things VALUES (1, '2024-04-25', 'exports/a.csv', '1a2de96a4767e538d59');
INSERT INTO public.things VALUES (1, '2024-04-25', 'exports/a (1).csv', '1a2de96a4767e538d59');
INSERT INTO public.things VALUES (2, '2024-04-26', 'exports/b.csv', '1a2de96a4b33305f0bd');
INSERT INTO public.things VALUES (3, '2024-05-01', 'exports/b.csv', '1a2de96a4b33305f0bd');
ALTER TABLE ONLY public._podyard_loads
    ADD CONSTRAINT _podyard_loads_pkey PRIMARY KEY (table_name);
