from hostundo.undo.model.phrases import first_few, in_units


def test_sizes_are_in_binary_units():
    sizes = (0, 1, 1023, 1024, 16 << 20, 3 << 29, 2000 << 40)
    assert list(map(in_units, sizes)) == [
        *("0 bytes", "1 byte", "1,023 bytes", "1 KiB", "16 MiB", "1.5 GiB", "2,000 TiB")
    ]


def test_a_long_list_is_cut():
    assert (first_few("ab", 2), first_few("abcde", 2)) == ("a, b", "a, b and 3 more")
