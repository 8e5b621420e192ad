-- Tells random tokens from words.

-- By how many bits a run of letters, digits, - and _ is better explained as random characters than
-- as words and numbers. Random text draws evenly from the kinds of character that the run has.
CREATE OR REPLACE FUNCTION spoor._randomness(run text)
RETURNS float8
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    -- What a letter costs after another, in bits: a group for each first letter, and in it a digit for
    -- each second. Estimated from the words of English and ten other European languages.
    pair_bits CONSTANT bytea :=
        '75448757576343858343667767 36573877358377469456398857 39673883484578288564589976 '
        '37752777278576379546477867 56446667686453767334767577 48663378289477378455488969 '
        '37762754498564479446478978 28772888397566389564598968 46454558876452468544858785 '
        '28762797485776359657387978 37662765397475468545585969 37752777377476379855579948 '
        '24862888398757339856598979 37433637476676478843668967 76547667686442549345455887 '
        '38773786497487349354588969 47877898689676787557087899 37552758386655379544577967 '
        '48473774385567458742477966 37672784388677479445587958 54564668576443649343887887 '
        '27791778398777479668668978 27653685398684478447787658 36463586399578539662777677 '
        '35454668476444539534666976 37671877377766489666597966 ';
    codes bytea := convert_to(run, 'SQL_ASCII');
    alphabet integer := 26 * (run <> upper(run COLLATE "C"))::integer + 26 * (run <> lower(run COLLATE "C"))::integer
        + 10 * (run COLLATE "C" ~ '[0-9]')::integer;
    word_bits float8 := 0;
    code integer;
    previous integer := 45;
    earlier integer := 45;
BEGIN
    FOR place IN 0..length(codes) - 1 LOOP
        code := get_byte(codes, place);
        word_bits := word_bits + CASE
            WHEN code IN (45, 95) THEN 4
            WHEN code < 65 THEN CASE WHEN previous < 65 OR previous = 95 THEN 4 ELSE 8 END
            WHEN previous IN (45, 95) THEN 5
            WHEN previous < 65 THEN 8
            WHEN previous > 96 AND code < 96 THEN 8
            WHEN previous < 96 AND code < 96 THEN least(get_byte(pair_bits, (previous - 65) * 27 + code - 65) - 47.5::float8, 7)
            ELSE get_byte(pair_bits, (previous % 32 - 1) * 27 + code % 32 - 1) - 48
                -- A word follows an acronym.
                + CASE WHEN previous < 96 AND earlier BETWEEN 65 AND 90 THEN 4 ELSE 0 END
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
            -- Numbers need no judging, nor do words that are set apart by - or _.
            CONTINUE WHEN run ~ '^(?:[-_0-9]*|[^A-Z]*[-_][^A-Z]*|(?:(?:[A-Z]?[a-z]+|[0-9x]+|[A-Z]{1,5})(?:[-_]+|$)){3,})$';
            -- Words without digits or capitals are far more common than such tokens.
            IF spoor._randomness(run) > (CASE WHEN run ~ '^[a-z]*[0-9]*$' THEN 9 ELSE 1 END) THEN
                template := replace(template, run, '{id}');
            END IF;
        END LOOP;
    END LOOP;
    RETURN template;
END
$body$;
