//! A monthly cost, from Infracost's JSON.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

/// Sums are decimal, with two places.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Cost {
    pub currency: String,
    /// After the apply.
    pub monthly: String,
    /// Null if the report compares with nothing.
    pub change: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    currency: String,
    /// Null if nothing has a price.
    total_monthly_cost: Option<String>,
    diff_total_monthly_cost: Option<String>,
}

fn sum(text: &str) -> Result<f64, String> {
    let number = text.parse::<f64>().ok();
    number
        .filter(|number| number.abs() < 1e15)
        .ok_or_else(|| "a cost in it is not a sum of money".to_owned())
}

fn decimal(number: f64) -> String {
    // Adding zero takes the sign off a negative zero.
    format!("{:.2}", (number * 100.0).round() / 100.0 + 0.0)
}

impl Cost {
    pub fn read(text: &str) -> Result<Self, String> {
        let report: Report = serde_json::from_str(text)
            .map_err(|error| format!("it is not Infracost's JSON: {error}"))?;
        let currency = report.currency;
        if currency.len() != 3 || !currency.bytes().all(|letter| letter.is_ascii_uppercase()) {
            return Err("its currency is not a code such as USD".to_owned());
        }
        let monthly = sum(report.total_monthly_cost.as_deref().unwrap_or("0"))?;
        let change = report.diff_total_monthly_cost.as_deref().map(sum);
        Ok(Self {
            currency,
            monthly: decimal(monthly),
            change: change.transpose()?.map(decimal),
        })
    }

    /// The total of two reports.
    pub fn plus(self, other: &Self) -> Result<Self, String> {
        if self.currency != other.currency {
            return Err(format!(
                "it is in {}, and another report in {}",
                other.currency, self.currency
            ));
        }
        let add = |one: &str, other: &str| Ok::<_, String>(decimal(sum(one)? + sum(other)?));
        let changes = self.change.as_ref().zip(other.change.as_ref());
        Ok(Self {
            monthly: add(&self.monthly, &other.monthly)?,
            change: changes.map(|(one, other)| add(one, other)).transpose()?,
            currency: self.currency,
        })
    }

    /// With numbers, which a policy can compare.
    pub fn for_policies(&self) -> Value {
        json!({
            "currency": self.currency,
            "monthly": sum(&self.monthly).ok(),
            "change": self.change.as_deref().and_then(|change| sum(change).ok()),
        })
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} a month", self.monthly, self.currency)?;
        match &self.change {
            Some(change) if change.starts_with('-') => write!(formatter, " ({change})"),
            Some(change) => write!(formatter, " (+{change})"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(currency: &str, total: Value, change: Value) -> Result<Cost, String> {
        let report = json!({"currency": currency, "totalMonthlyCost": total, "diffTotalMonthlyCost": change});
        Cost::read(&report.to_string())
    }

    #[test]
    fn sums_are_rounded_to_cents_and_reports_add_up() {
        let first = cost("USD", json!("742.6399999999"), json!("-0.001")).unwrap();
        assert_eq!(first.to_string(), "742.64 USD a month (+0.00)");
        let second = cost("USD", Value::Null, json!("-12.5")).unwrap();
        let both = first.plus(&second).unwrap();
        assert_eq!(both.to_string(), "742.64 USD a month (-12.50)");
        assert_eq!(both.for_policies()["change"].as_f64(), Some(-12.5));
        let alone = cost("USD", json!("1"), Value::Null).unwrap();
        assert_eq!(both.plus(&alone).unwrap().change, None);
    }

    #[test]
    fn what_is_no_sum_or_no_currency_is_refused() {
        for total in ["NaN", "inf", "a lot"] {
            assert!(cost("USD", json!(total), Value::Null).is_err(), "{total}");
        }
        assert!(cost("<b>", json!("1"), Value::Null).is_err());
        assert!(Cost::read("{}").is_err());
        let [euros, dollars] =
            ["EUR", "USD"].map(|code| cost(code, json!("1"), Value::Null).unwrap());
        assert!(euros.plus(&dollars).is_err());
    }
}
