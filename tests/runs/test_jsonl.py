from ssgan_tf.runs.jsonl import JsonlLog


def test_jsonl_log_drops_a_truncated_last_line(tmp_path):
    (tmp_path / "j").write_text('{"step": 1}\n{"ste')
    JsonlLog(tmp_path / "j").append_record({"step": 2})
    assert JsonlLog(tmp_path / "j").read_records() == [{"step": 1}, {"step": 2}]
