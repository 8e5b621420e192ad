-- The installer puts the kernels' source into this body, which only a superuser can change.
-- They are unpacked to files because numba's cache needs them. That cache is a pickle, so the
-- folder is private to the server, and its prefix keeps it out of base backups.
CREATE OR REPLACE FUNCTION spoor._load_kernels()
RETURNS void
LANGUAGE plpython3u VOLATILE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
import contextlib, os, pathlib, shutil, sys, tempfile, time

folder = pathlib.Path.cwd() / "pgsql_tmp_spoor" / "@KERNEL_DIGEST@"
if not folder.exists():
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    draft = pathlib.Path(tempfile.mkdtemp(dir=folder.parent))
    for name, text in dict("@KERNEL_MODULES@").items():
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).write_text(text, encoding="utf-8")
    try:
        draft.rename(folder)
    except OSError:  # Another backend got there first.
        shutil.rmtree(draft)
    # Another database may run another release, so only what has lain unused for a week goes.
    for other in folder.parent.iterdir():
        with contextlib.suppress(OSError):
            if other.stat().st_mtime < time.time() - 7 * 86400:
                shutil.rmtree(other)
folder.touch()

if str(folder) not in sys.path:
    # This connection may have imported the release before an upgrade.
    sys.path[:] = [str(folder), *(entry for entry in sys.path if "pgsql_tmp_spoor" not in entry)]
    for name in [name for name in sys.modules if name.startswith("spoor_kernels")]:
        del sys.modules[name]
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
$$;

-- Calls a function of spoor_kernels that is marked @bridge.entry, such as 'sessions.routines.apply'.
CREATE OR REPLACE FUNCTION spoor._kernel(routine text, arguments jsonb)
RETURNS jsonb
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
plpy.execute("SELECT spoor._load_kernels()")
from spoor_kernels import bridge
return bridge.call_json(bridge.call_entry, routine, arguments)
$$;

CREATE OR REPLACE FUNCTION spoor.compile_kernels()
RETURNS void
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
plpy.execute("SELECT spoor._load_kernels()")
from spoor_kernels import bridge, warmup
bridge.call(warmup.warm_all)
$$;
COMMENT ON FUNCTION spoor.compile_kernels IS
'Compiles the Python engine now, so that no later call waits for it. "spoor install" does this itself;
call it after creating the extension or restoring a dump.';
