//! A NumPy array of any strides as a faer matrix.

use ksgd::faer::MatRef;
use numpy::ndarray::ArrayView2;

pub fn matrix<'a, T>(view: ArrayView2<'a, T>) -> MatRef<'a, T> {
    let ((rows, columns), strides) = (view.dim(), view.strides());
    #[allow(unsafe_code)]
    // SAFETY: the pointer, shape and strides are those of a valid view, borrowed for `'a`.
    unsafe {
        MatRef::from_raw_parts(view.as_ptr(), rows, columns, strides[0], strides[1])
    }
}

/// This is for Miri. The Python tests cover the same layouts through NumPy.
#[cfg(test)]
#[test]
#[allow(unsafe_code, reason = "`s!` allows it")]
fn every_layout_keeps_its_entries() {
    use numpy::ndarray::{Array2, s};
    let array = Array2::from_shape_fn((5, 7), |(i, j)| (10 * i + j) as f64);
    let first_row = array.row(0);
    for view in [
        array.t(),
        array.slice(s![1..;2, ..;3]),
        array.slice(s![..;-1, ..;-2]),
        array.slice(s![5.., ..]),
        first_row.broadcast((4, 7)).unwrap(),
    ] {
        let matrix = matrix(view);
        assert_eq!(matrix.shape(), view.dim());
        view.indexed_iter().for_each(|(place, &value)| assert_eq!(matrix[place], value));
    }
}
