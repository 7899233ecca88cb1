"""Log handlers, and the redaction of secrets."""

import logging

import pytest

from recommendare.logs import get_log_path, log_to_file, log_to_stderr, redact_secrets, register_secrets

logger = logging.getLogger("recommendare.example")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("opened mongodb://ann:s3cret@host/films", "opened mongodb://***"),
        ("got mongodb+srv:/ann:s3c", "got mongodb+srv:/***"),
        ("https://ann:s3@cr/et@host", "https://***@host"),
        ("?tlsCertificateKeyFilePassword=s3cret&tls=true", "?tlsCertificateKeyFilePassword=***&tls=true"),
        ("GET /3/movie/1?api_key=s3cret HTTP/1.1", "GET /3/movie/1?api_key=*** HTTP/1.1"),
        ("{'Authorization': 'Bearer a.b.c'}", "{'Authorization': 'Bearer ***'}"),
        ("https://host/ml-1m.zip", "https://host/ml-1m.zip"),
    ],
)
def test_redaction_masks_credentials_by_pattern(text, expected):
    assert redact_secrets(text) == expected


def test_registered_secret_is_masked_in_messages_and_chained_tracebacks(capsys):
    secret = "open%20sesame"
    register_secrets(secret)
    error = RuntimeError(secret)
    error.__cause__ = ValueError("open sesame")
    with log_to_stderr(), log_to_file():
        logger.debug("Failed with %s\x1b[31m", secret, exc_info=error)
    for log in (capsys.readouterr().err, get_log_path().read_text()):
        assert "Failed with ***\n" in log and "ValueError: ***" in log and "RuntimeError: ***" in log
        assert "sesame" not in log


def test_handler_is_removed_on_exit_and_ignores_other_libraries_debug_records(capsys):
    with log_to_stderr():
        logging.getLogger("pymongo.command").debug("document")
    logger.info("after")
    assert capsys.readouterr().err == ""


def test_log_files_rotate_and_are_owner_only():
    path = get_log_path()
    with log_to_file(max_bytes=200):
        for index in range(20):
            logger.info("record %d", index)
    modes = {file.name: file.stat().st_mode & 0o777 for file in path.parent.iterdir()}
    assert modes == {"app.log": 0o600, "app.log.1": 0o600, "app.log.2": 0o600}
    assert "record 19" in path.read_text()


def test_unwritable_log_file_is_not_an_error(capsys):
    get_log_path().mkdir(parents=True)
    with log_to_file():
        logger.info("discarded")
    assert capsys.readouterr().err == ""
