DECLARE
    _branch integer;
    _rows integer;
    _number integer;
    _text integer;
BEGIN
    FOR _group IN 0 .. cardinality(_groups) / 4 - 1 LOOP
        _branch := _groups[_group * 4 + 1];
        _rows := _groups[_group * 4 + 2];
        _number := _groups[_group * 4 + 3];
        _text := _groups[_group * 4 + 4];
        READ_BRANCHES
    END LOOP;
END
