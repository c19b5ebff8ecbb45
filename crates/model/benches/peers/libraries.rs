//! The C interfaces of XGBoost and LightGBM, as their `c_api.h` files declare them.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::slice;

use libloading::Library;

use crate::COLUMNS;

type Handle = *mut c_void;
type Text = *const c_char;

/// Declares the functions of a library, as methods that panic on a failure.
macro_rules! interface {
    ($name:ident { $($function:ident($($argument:ident: $type:ty),*);)* }) => {
        #[allow(non_snake_case)]
        struct $name {
            $($function: unsafe extern "C" fn($($type),*) -> c_int,)*
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl $name {
            fn open(path: &str) -> Self {
                // SAFETY: the user names the library, which is never unloaded, and each function
                // has the type that its header gives it.
                unsafe {
                    let library = Box::leak(Box::new(Library::new(path).expect("cannot load it")));
                    Self { $($function: *library.get(stringify!($function)).expect("wrong library"),)* }
                }
            }

            $(unsafe fn $function(&self, $($argument: $type),*) {
                // SAFETY: the caller keeps to the function's contract.
                let status = unsafe { (self.$function)($($argument),*) };
                assert_eq!(status, 0, "{} failed", stringify!($function));
            })*
        }
    };
}

interface!(XgboostApi {
    XGDMatrixCreateFromMat(cells: *const f32, rows: u64, columns: u64, missing: f32, out: &mut Handle);
    XGDMatrixSetFloatInfo(matrix: Handle, field: Text, values: *const f32, count: u64);
    XGDMatrixFree(matrix: Handle);
    XGBoosterCreate(matrices: &Handle, count: u64, out: &mut Handle);
    XGBoosterSetParam(booster: Handle, name: Text, value: Text);
    XGBoosterUpdateOneIter(booster: Handle, round: c_int, matrix: Handle);
    XGBoosterSaveModel(booster: Handle, path: Text);
    XGBoosterPredictFromDense(booster: Handle, array: Text, config: Text, proxy: Handle, shape: &mut *const u64, dimensions: &mut u64, out: &mut *const f32);
    XGBoosterPredict(booster: Handle, matrix: Handle, options: c_int, limit: u32, training: c_int, count: &mut u64, out: &mut *const f32);
});

interface!(LightgbmApi {
    LGBM_BoosterCreateFromModelfile(path: Text, rounds: &mut c_int, out: &mut Handle);
    LGBM_BoosterPredictForMatSingleRowFastInit(booster: Handle, kind: c_int, first: c_int, rounds: c_int, cell_type: c_int, columns: i32, parameters: Text, out: &mut Handle);
    LGBM_BoosterPredictForMatSingleRowFast(config: Handle, row: *const f64, count: &mut i64, out: &mut f64);
});

fn text(path: &Path) -> CString {
    CString::new(path.as_os_str().as_encoded_bytes()).expect("a path has no zero byte")
}

pub struct Xgboost {
    api: XgboostApi,
    booster: Handle,
}

/// Rows with the description by which XGBoost reads them in place.
pub struct Described<'a>(&'a [f32], CString);

impl<'a> Described<'a> {
    pub fn new(cells: &'a [f32]) -> Self {
        let (address, rows) = (cells.as_ptr().expose_provenance(), cells.len() / COLUMNS);
        let json = format!(
            r#"{{"data":[{address},true],"shape":[{rows},{COLUMNS}],"typestr":"<f4","version":3}}"#
        );
        Self(cells, CString::new(json).expect("it has no zero byte"))
    }
}

impl Xgboost {
    /// Trains 300 trees of depth 8 on one thread, and saves them to `path`.
    pub fn train(library: &str, cells: &[f32], labels: &[f32], path: &Path) -> Self {
        let mut this = Self { api: XgboostApi::open(library), booster: null_mut() };
        let (matrix, api) = (this.matrix(cells), &this.api);
        // SAFETY: the handles are live, and each pointer comes with its length or ends in a zero.
        unsafe {
            api.XGDMatrixSetFloatInfo(
                matrix,
                c"label".as_ptr(),
                labels.as_ptr(),
                labels.len() as u64,
            );
            api.XGBoosterCreate(&matrix, 1, &mut this.booster);
            let set = |name: &CStr, value: &CStr| {
                api.XGBoosterSetParam(this.booster, name.as_ptr(), value.as_ptr())
            };
            set(c"objective", c"binary:logistic");
            set(c"max_depth", c"8");
            set(c"nthread", c"1");
            set(c"eta", c"0.1");
            (0..300).for_each(|round| api.XGBoosterUpdateOneIter(this.booster, round, matrix));
            api.XGBoosterSaveModel(this.booster, text(path).as_ptr());
        }
        this
    }

    fn matrix(&self, cells: &[f32]) -> Handle {
        let (rows, mut matrix) = ((cells.len() / COLUMNS) as u64, null_mut());
        // SAFETY: `cells` holds that many rows and columns.
        unsafe {
            self.api.XGDMatrixCreateFromMat(
                cells.as_ptr(),
                rows,
                COLUMNS as u64,
                f32::NAN,
                &mut matrix,
            )
        };
        matrix
    }

    pub fn predict(&mut self, rows: &Described<'_>) -> &[f32] {
        let config = cr#"{"type":0,"training":false,"iteration_begin":0,"iteration_end":0,"strict_shape":false,"missing":NaN,"cache_id":0}"#;
        let (mut shape, mut dimensions, mut out) = (null(), 0, null());
        // SAFETY: the description fits the rows. The result, one value for each row, lives until
        // the next call.
        unsafe {
            self.api.XGBoosterPredictFromDense(
                self.booster,
                rows.1.as_ptr(),
                config.as_ptr(),
                null_mut(),
                &mut shape,
                &mut dimensions,
                &mut out,
            );
            slice::from_raw_parts(out, rows.0.len() / COLUMNS)
        }
    }

    pub fn explain(&mut self, cells: &[f32]) -> &[f32] {
        const CONTRIBUTIONS: c_int = 4;
        let (matrix, mut count, mut out) = (self.matrix(cells), 0, null());
        // SAFETY: the handles are live, and the booster keeps `count` results until the next call.
        unsafe {
            self.api.XGBoosterPredict(
                self.booster,
                matrix,
                CONTRIBUTIONS,
                0,
                0,
                &mut count,
                &mut out,
            );
            self.api.XGDMatrixFree(matrix);
            slice::from_raw_parts(out, count as usize)
        }
    }
}

pub struct Lightgbm {
    api: LightgbmApi,
    config: Handle,
}

impl Lightgbm {
    /// Loads a binary classifier.
    pub fn load(library: &str, path: &Path) -> Self {
        const PROBABILITY: c_int = 0;
        const DOUBLES: c_int = 1;
        let (api, mut booster, mut config) = (LightgbmApi::open(library), null_mut(), null_mut());
        let parameters = c"num_threads=1".as_ptr();
        // SAFETY: the strings end in a zero, and the first call makes the handle for the second.
        unsafe {
            api.LGBM_BoosterCreateFromModelfile(text(path).as_ptr(), &mut 0, &mut booster);
            api.LGBM_BoosterPredictForMatSingleRowFastInit(
                booster,
                PROBABILITY,
                0,
                -1,
                DOUBLES,
                COLUMNS as i32,
                parameters,
                &mut config,
            );
        }
        Self { api, config }
    }

    pub fn predict(&self, row: &[f64; COLUMNS]) -> f64 {
        let mut out = 0.0;
        // SAFETY: the configuration is for rows of this length and one result.
        unsafe {
            self.api.LGBM_BoosterPredictForMatSingleRowFast(
                self.config,
                row.as_ptr(),
                &mut 0,
                &mut out,
            )
        };
        out
    }
}
