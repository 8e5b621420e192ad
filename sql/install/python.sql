-- Creates PL/Python, or says in spoor.python_obstacle what stands in the way.
DO $$
DECLARE
    obstacle text := '';
BEGIN
    IF NOT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'plpython3u') THEN
        obstacle := 'the server has no PL/Python';
    END IF;
    IF NOT current_setting('is_superuser')::boolean THEN
        obstacle := concat_ws(', and ', 'only a superuser can create PL/Python functions', nullif(obstacle, ''));
    ELSIF obstacle = '' THEN
        BEGIN
            CREATE EXTENSION IF NOT EXISTS plpython3u;
            DO LANGUAGE plpython3u $python$
from importlib.util import find_spec
if missing := [name for name in ("numpy", "scipy", "numba") if not find_spec(name)]:
    plpy.error("the server's Python lacks " + ", ".join(missing))
$python$;
        EXCEPTION WHEN external_routine_exception OR undefined_file OR internal_error THEN
            obstacle := replace(SQLERRM, 'plpy.Error: ', '');
        END;
    END IF;
    PERFORM set_config('spoor.python_obstacle', obstacle, TRUE);
END
$$;
