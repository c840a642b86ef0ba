use ksgd_data::{Input, Kind, ReadOptions, Selection};

use crate::{Read, complete, read, read_all, read_selection, refusal};

pub fn npy(descr: &str, order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn read_as_file(bytes: &[u8], selection: &Selection) -> Read {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let options = ReadOptions { threads: 4, ..ReadOptions::default() };
    read_selection(Input::open(file.path(), &options).unwrap(), selection).unwrap()
}

#[test]
fn arrays_of_every_real_type_and_byte_order_are_read() {
    let values = [1_i8, 0, -3, 4];
    let arrays: [(&str, Vec<u8>); 6] = [
        ("'<f8'", values.map(|x| f64::from(x).to_le_bytes()).concat()),
        ("'>f4'", values.map(|x| f32::from(x).to_be_bytes()).concat()),
        ("'<f2'", [0x3c00_u16, 0, 0xc200, 0x4400].map(u16::to_le_bytes).concat()),
        ("'<i8'", values.map(|x| i64::from(x).to_le_bytes()).concat()),
        ("'>i2'", values.map(|x| i16::from(x).to_be_bytes()).concat()),
        ("'|i1'", values.map(i8::to_le_bytes).concat()),
    ];
    for (descr, data) in arrays {
        let read = read(npy(descr, "False", "2, 2", &data)).unwrap();
        assert_eq!(read.numbers, complete(&[[1.0, 0.0], [-3.0, 4.0]]), "{descr}");
    }
}

#[test]
fn a_long_array_reads_alike_in_both_orders_and_from_a_pipe() {
    let (rows, shape) = (100_000, "100000, 3");
    let value = |row: usize, column: usize| ((3 * row + column) as f64).to_le_bytes();
    let by_row: Vec<_> = (0..3 * rows).flat_map(|x| value(x / 3, x % 3)).collect();
    let by_column: Vec<_> = (0..3 * rows).flat_map(|x| value(x % rows, x / rows)).collect();
    let arrays = [npy("'<f8'", "False", shape, &by_row), npy("'<f8'", "True", shape, &by_column)];
    let selection = Selection { numbers: vec![2, 0], texts: vec![] };
    let expected: Vec<_> = (0..rows).map(|row| [3 * row + 2, 3 * row].map(|x| x as f64)).collect();
    let piped = crate::open(&arrays[0], &ReadOptions::default()).unwrap();
    assert_eq!(read_selection(piped, &selection).unwrap().numbers, complete(&expected));
    let whole = Selection { numbers: vec![0, 1, 2], texts: vec![] };
    for array in &arrays {
        let numbers = read_as_file(array, &whole).numbers.concat();
        assert!(numbers.into_iter().eq((0..3 * rows).map(|x| Some(x as f64))));
        assert_eq!(read_as_file(array, &selection).numbers, complete(&expected));
    }
    assert!(refusal(&arrays[1]).contains("Fortran order"));
}

#[test]
fn records_have_names() {
    let data = [&[7_u8][..], b"ab", &f32::NAN.to_le_bytes()].concat();
    let read =
        read(npy("[('n', '|u1'), ('s', '|S2'), ('x', '<f4')]", "False", "1,", &data)).unwrap();
    assert_eq!(read.names, ["n", "s", "x"]);
    assert_eq!((read.kinds[1], &read.numbers[0][..]), (Kind::Unreadable, &[Some(7.0), None][..]));
}

#[test]
fn records_may_have_padding_and_latin_1_names() {
    let data = [&[7_u8, 0, 0, 0][..], &2.5_f32.to_le_bytes(), &[9, 0]].concat();
    let descr = "[('gr?n', '|u1'), ('', '|V3'), ('x', '<f4'), ('y', '|u1'), ('', '|V1')]";
    let mut array = npy(descr, "False", "1,", &data);
    *array.iter_mut().skip(10).find(|byte| **byte == b'?').unwrap() = 0xfc;
    let read = read(array).unwrap();
    assert_eq!(read.names, ["grün", "x", "y"]);
    assert_eq!(read.numbers, complete(&[[7.0, 2.5, 9.0]]));
}

#[test]
fn a_second_array_in_a_file_is_refused() {
    let (two, file) = (
        npy("'<f8'", "False", "1, 2", &[0; 16]).repeat(2),
        tempfile::NamedTempFile::new().unwrap(),
    );
    std::fs::write(&file, &two).unwrap();
    let stored = Input::open(file.path(), &ReadOptions::default()).and_then(read_all).unwrap_err();
    assert!(stored.reason.contains("several are saved into one file"));
    assert!(refusal(two).contains("several are saved into one file"));
}

#[test]
fn numbers_of_an_array_are_the_levels_that_a_table_has() {
    let row = |id: u64| [&id.to_le_bytes()[..], &0.1_f32.to_le_bytes()].concat();
    let array = npy(
        "[('id', '<u8'), ('x', '<f4')]",
        "False",
        "2,",
        &[row(u64::MAX), row(u64::MAX - 1)].concat(),
    );
    let texts = read_as_file(&array, &Selection { numbers: vec![], texts: vec![0, 1] }).texts;
    assert_eq!(texts, [["18446744073709551615", "0.1"], ["18446744073709551614", "0.1"]]);
}

#[test]
fn arrays_that_are_no_table_are_refused_with_the_reason() {
    let nested = format!("{}{}", "[".repeat(40), "]".repeat(40));
    for (descr, shape, reason) in [
        ("'<f8'", "9, 2", "cut short"),
        ("'<f8'", "1, 1, 2", "3 dimensions"),
        ("'<c16'", "1,", "not real numbers"),
        ("'|O'", "1,", "pickled"),
        ("'<f8'", "1, 4000000000", "columns, the limit"),
        (&nested, "1,", "nested too deeply"),
    ] {
        let message = refusal(npy(descr, "False", shape, &[0; 16]));
        assert!(message.contains(reason), "{message}");
    }
}

/// The rows, the count of numbers and their sum are what pyarrow finds in the numeric columns.
#[test]
#[cfg_attr(not(feature = "parquet"), ignore = "needs the parquet feature")]
fn parquet_files_hold_what_pyarrow_finds() {
    let Some(dir) = ksgd_testdata::shared_dir("Parquet") else { return };
    for (name, rows, count, sum) in [
        ("alltypes_dictionary", 2, 18, 27.20000002384186),
        ("alltypes_plain", 8, 72, 132.80000009536744),
        ("alltypes_plain.snappy", 2, 18, 39.20000002384186),
        ("byte_stream_split.zstd", 300, 600, -32.970317307759636),
        ("byte_stream_split_extended.gzip", 200, 2400, 182104414806218.16),
        ("concatenated_gzip_members", 513, 513, 131841.0),
        ("datapage_v1-snappy-compressed-checksum", 5120, 10240, 172134215680.0),
        ("datapage_v2.snappy", 5, 15, 35.0),
        ("delta_binary_packed", 200, 13200, 2.3970197229268144e21),
        ("delta_encoding_optional_column", 100, 981, 817744009.0),
        ("float16_nonzeros_and_nans", 8, 6, 0.0),
        ("hadoop_lz4_compressed", 4, 8, 6374419301.525),
        ("int32_decimal", 24, 24, 300.0),
        ("int32_with_null_pages", 1000, 725, -12383254597.0),
        ("lz4_raw_compressed", 4, 8, 6374419301.525),
        ("nan_in_stats", 2, 1, 1.0),
        ("rle_boolean_encoding", 68, 62, 36.0),
        ("single_nan", 1, 0, 0.0),
    ] {
        let path = dir.join(format!("formats/parquet/{name}.parquet"));
        let read = Input::open(&path, &ReadOptions::default()).and_then(read_all).unwrap();
        let numbers: Vec<f64> = read.numbers.concat().into_iter().flatten().collect();
        assert_eq!((read.numbers.len(), numbers.len()), (rows, count), "{name}");
        let size: f64 = numbers.iter().map(|x| x.abs()).sum();
        assert!((numbers.iter().sum::<f64>() - sum).abs() <= 1e-12 * size, "{name}");
    }
}

#[test]
#[cfg(feature = "parquet")]
fn parquet_row_groups_follow_each_other_with_their_nulls() {
    use parquet::data_type::{ByteArray, ByteArrayType, DoubleType};
    use parquet::file::writer::SerializedFileWriter;

    let schema = "message rows { optional double x; required binary s (STRING); }";
    let schema = parquet::schema::parser::parse_message_type(schema).unwrap();
    let mut writer =
        SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    let (number, text) = (
        |row: u32| (!row.is_multiple_of(7)).then_some(f64::from(row)),
        |row: u32| ["a", "b"][row as usize % 2],
    );
    for rows in [0..400_000, 400_000..400_001, 400_001..470_000] {
        let mut group = writer.next_row_group().unwrap();
        let levels: Vec<_> = rows.clone().map(|row| number(row).is_some().into()).collect();
        let numbers: Vec<_> = rows.clone().filter_map(number).collect();
        let texts: Vec<ByteArray> = rows.map(|row| text(row).into()).collect();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<DoubleType>().write_batch(&numbers, Some(&levels), None).unwrap();
        column.close().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<ByteArrayType>().write_batch(&texts, None, None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
    }
    let bytes = writer.into_inner().unwrap();
    let read = read_as_file(&bytes, &Selection { numbers: vec![0], texts: vec![1] });
    assert_eq!(read.kinds, [Kind::Number, Kind::Text]);
    assert!(read.numbers.concat().into_iter().eq((0..470_000).map(number)));
    assert!(read.texts.concat().into_iter().eq((0..470_000).map(text)));
    assert!(refusal(bytes).contains("must be a file"));
}
