-- Tells random tokens from words.

-- What a letter costs after two others, in bits, as a hexadecimal digit. There is a group for each two, and in it a
-- digit for each third. The first 26 groups are for a word's second letter. benchmarks/letter_costs.py writes the file.
CREATE OR REPLACE FUNCTION spoor._letter_costs()
RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $body$ SELECT pg_catalog.decode('@DATA templates/letter_costs.txt@', 'hex') $body$;

-- By how many bits a run of letters, digits, - and _ is better explained as random characters than
-- as words and numbers. Random text draws evenly from the kinds of character that the run has.
CREATE OR REPLACE FUNCTION spoor._randomness(run text)
RETURNS float8
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    codes bytea := convert_to(run, 'SQL_ASCII');
    alphabet integer := 26 * (run <> upper(run COLLATE "C"))::integer + 26 * (run <> lower(run COLLATE "C"))::integer
        + 10 * (run COLLATE "C" ~ '[0-9]')::integer;
    word_bits float8 := 0;
    code integer;
    previous integer := 45;
    earlier integer := 45;
    entry integer;
BEGIN
    FOR place IN 0..length(codes) - 1 LOOP
        code := get_byte(codes, place);
        -- A word begins after a mark or digit, and at a capital that a small letter precedes or follows.
        entry := CASE WHEN earlier < 65 OR earlier = 95 OR (previous < 96 AND greatest(earlier, code) > 96)
            THEN 0 ELSE earlier % 32 END * 676 + (previous % 32 - 1) * 26 + code % 32 - 1;
        word_bits := word_bits + CASE
            WHEN code IN (45, 95) THEN 4
            WHEN code < 65 THEN CASE WHEN previous < 65 OR previous = 95 THEN 4 ELSE 8 END
            WHEN previous IN (45, 95) THEN 5
            WHEN previous < 65 THEN 8
            WHEN previous > 96 AND code < 96 THEN 8
            ELSE least(
                (get_byte(spoor._letter_costs(), entry / 2) >> (4 - entry % 2 * 4)) & 15,
                CASE WHEN code < 96 THEN 9 END)  -- Capitals may be an acronym.
                + CASE WHEN code > 96 AND previous < 96 AND earlier BETWEEN 65 AND 90 THEN 4 ELSE 0 END
        END;
        earlier := previous;
        previous := code;
    END LOOP;
    RETURN word_bits - length(codes) * ln(alphabet) / ln(2);
END
$body$;

-- JSON Web Tokens, and random runs of 12 characters or more, alone or within a slug.
CREATE OR REPLACE FUNCTION spoor._without_tokens(path text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $body$
DECLARE
    longest_judged CONSTANT integer := 4000;
    -- These need no judging.
    numbers_or_words CONSTANT text := $re$(?x) ^ (?: [-_0-9]* | [^A-Z]* [-_] [^A-Z]*
        | (?: (?:[A-Z]?[a-z]+|[0-9x]+|[A-Z]{1,5}) (?:[-_]+|$) ){3,} ) $$re$;
    template text COLLATE "C" := path;
    shape text;
    run text COLLATE "C";
BEGIN
    IF length(template) > longest_judged THEN
        template := regexp_replace(left(template, longest_judged), '[-\w]*$', '{id}');
    END IF;
    IF strpos(template, 'eyJ') > 0 THEN
        template := regexp_replace(template, $re$eyJ[-\w]{12,}(?:\.[-\w]*){2,4}$re$, '{id}', 'g');
    END IF;
    -- Base 64 has - and _ in it, and capitals.
    FOREACH shape IN ARRAY CASE WHEN template <> lower(template)
        THEN ARRAY['[-\w]{12,}', '[A-Za-z0-9]{12,}'] ELSE ARRAY['[A-Za-z0-9]{12,}'] END
    LOOP
        CONTINUE WHEN template !~ shape;
        FOR run IN SELECT (regexp_matches(regexp_replace(template, '%..', '/', 'g'), shape, 'g'))[1] LOOP
            CONTINUE WHEN run ~ numbers_or_words;
            -- Names seldom mix digits with letters, or have as many capitals as a token.
            IF spoor._randomness(run) > (CASE
                WHEN run ~ '^[a-z]*[0-9]*$' THEN 6 WHEN run IN (lower(run), upper(run)) THEN 0 ELSE -3
            END) THEN
                template := replace(template, run, '{id}');
            END IF;
        END LOOP;
    END LOOP;
    RETURN template;
END
$body$;
